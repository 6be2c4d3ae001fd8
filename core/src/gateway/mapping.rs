//! The model map in force, where it came from, and the names that fell through it.

use std::sync::Arc;

use super::job::{Context, Outcome, STORE_TIMEOUT, Step, ask_store, when};
use super::{Level, Model, SaveMode, Settings, StoreReply};
use crate::settings::catalog;
use crate::settings::model_map::{MAX_NAME_CHARS, Match, ModelMap, without_groups};
use crate::store::{self, ReadError, Saved};
use crate::{Error, Time};

const MAX_UNMAPPED: usize = 100;

#[derive(Debug)]
pub(super) struct Mapping {
    from_env: Arc<ModelMap>,
    overriding: Option<Arc<ModelMap>>,
    /// What the store held when last seen. Only a change in it is applied, so a map that could not
    /// be saved stays in force when the store comes back.
    stored: Saved,
    /// Counts saves, to tell a read that one has overtaken.
    saves: u64,
    /// Saves take turns, so that the last to be applied is the last that was stored.
    saving_until: Time,
    unmapped: Vec<String>,
}

impl Mapping {
    pub(super) fn new(settings: &Settings) -> Self {
        let from_env = Arc::new(settings.model_map.clone());
        Self {
            from_env,
            overriding: None,
            stored: Saved::default(),
            saves: 0,
            saving_until: Time::default(),
            unmapped: Vec::new(),
        }
    }

    pub(super) fn active(&self) -> Arc<ModelMap> {
        self.overriding.as_ref().unwrap_or(&self.from_env).clone()
    }

    pub(super) fn is_saved(&self) -> bool {
        self.overriding.is_some()
    }

    pub(super) fn stored(&self) -> &Saved {
        &self.stored
    }

    pub(super) fn saves(&self) -> u64 {
        self.saves
    }

    pub(super) fn unmapped(&self) -> &[String] {
        &self.unmapped
    }

    /// Takes over what the store holds, and says whether that changed.
    pub(super) fn adopt(&mut self, stored: Saved) -> Result<bool, String> {
        if stored == self.stored {
            return Ok(false);
        }
        self.stored = stored;
        let map = self.stored.model_map.as_deref().map(str::parse).transpose();
        self.apply(map.map_err(|fault| format!("its model map is not valid: {fault}"))?);
        Ok(true)
    }

    fn apply(&mut self, map: Option<ModelMap>) {
        self.overriding = map.map(Arc::new);
        let active = self.active();
        self.unmapped.retain(|name| active.row(name).is_none());
    }

    /// The name as recorded, if it is new and there is room.
    fn record(&mut self, name: &str) -> Option<String> {
        let name: String = name.chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect();
        let known = self.unmapped.iter().any(|seen| seen.eq_ignore_ascii_case(&name));
        (!known && !name.is_empty() && self.unmapped.len() < MAX_UNMAPPED).then(|| {
            self.unmapped.push(name.clone());
            name
        })
    }
}

/// The model for a turn. A name that fell through or a target that is not listed is warned of once.
pub(super) fn choose(requested: &str, cx: &mut Context) -> Model {
    let (model, how) = cx.state.resolve(requested);
    let record = |name: &str| cx.state.mapping.lock().record(&cx.state.settings.redact(name));
    let id = &model.id;
    let fate = match how {
        Match::Alias | Match::Listed => None,
        Match::Fallback => Some(format!("the fallback {id:?} is used")),
        Match::FirstModel => Some(format!("the upstream's {id:?} is used")),
        Match::Nothing => Some("it is sent as it is".into()),
    };
    if let Some(fate) = fate
        && let Some(name) = record(without_groups(requested))
    {
        cx.out.log(
            Level::Warn,
            &format!("model {name:?} is neither in MODEL_MAP nor listed upstream, so {fate}"),
        );
    }
    let listed = cx.state.models();
    if matches!(how, Match::Alias | Match::Fallback)
        && !listed.is_empty()
        && catalog::find(&listed, id).is_none()
        && let Some(name) = record(id)
    {
        cx.out.log(Level::Warn, &format!("the model map's target {name:?} is not listed upstream"));
    }
    model
}

/// Reads the store at the start. Damage stops the start, but a Redis that is away does not.
pub(super) fn load(cx: &mut Context) -> Outcome {
    let Some(request) = store::read_request(&cx.state.settings) else { return Ok(Step::Done) };
    ask_store(request, cx, |reply, cx| {
        let place = store::place(&cx.state.settings);
        let adopt = |stored| cx.state.mapping.lock().adopt(stored).map_err(ReadError::Damaged);
        match store::saved(reply).and_then(adopt) {
            Ok(false) => {}
            Ok(true) => {
                let map = cx.state.mapping.lock().active();
                cx.out
                    .log(Level::Info, &format!("the model map saved in {place} overrides MODEL_MAP: {map}"));
            }
            Err(ReadError::Unreachable(cause)) if cx.state.settings.save_mode == SaveMode::Redis => {
                cx.out
                    .log(Level::Warn, &format!("cannot read {place}, so MODEL_MAP applies for now: {cause}"));
            }
            Err(ReadError::Unreachable(cause)) => {
                let advice = "Set DATA_DIR to another folder, or DATA_SAVE_MODE=none";
                return Err(Error::invalid_request(format!("cannot read {place}: {cause}. {advice}")));
            }
            Err(ReadError::Damaged(fault)) => {
                let advice = "It was left as it is; mend it or remove it";
                return Err(Error::invalid_request(format!("{place} is damaged: {fault}. {advice}")));
            }
        }
        Ok(Step::Done)
    })
}

/// Stores `map`, or with `None` goes back to the environment's. It applies even if it cannot be
/// stored, and `then` is told why.
pub(super) fn save(
    map: Option<ModelMap>,
    then: impl FnOnce(Result<(), String>, &mut Context) -> Outcome + Send + 'static,
) -> Outcome {
    let take_turn = |cx: &Context| {
        let mut mapping = cx.state.mapping.lock();
        let free = cx.now >= mapping.saving_until;
        if free {
            mapping.saving_until = cx.now + STORE_TIMEOUT;
        }
        free
    };
    when(take_turn, |(), cx| {
        let revision = Some(cx.state.ids.lock().mint(""));
        let saved = Saved { model_map: map.as_ref().map(ModelMap::to_string), revision };
        let Some(request) = store::save_request(&cx.state.settings, &saved) else {
            return then(finish_save(map, Err("DATA_SAVE_MODE is none".into()), cx), cx);
        };
        ask_store(request, cx, |reply, cx| {
            let stored = if let StoreReply::Failed(cause) = reply { Err(cause) } else { Ok(saved) };
            then(finish_save(map, stored, cx), cx)
        })
    })
}

fn finish_save(map: Option<ModelMap>, stored: Result<Saved, String>, cx: &mut Context) -> Result<(), String> {
    let mut mapping = cx.state.mapping.lock();
    let stored = stored.map(|saved| mapping.stored = saved);
    mapping.apply(map);
    mapping.saves += 1;
    mapping.saving_until = Time::default();
    let map = mapping.active().to_string();
    match &stored {
        Ok(()) => cx.out.log(Level::Info, &format!("the model map is now {map:?}")),
        Err(cause) => {
            cx.out.log(Level::Warn, &format!("the model map was not stored ({cause}), but is now {map:?}"))
        }
    }
    stored
}
