//! Keeps an upstream's own usage objects, for the members that [`Usage`](crate::Usage) lacks, such as
//! a cost. It uses only `json`.

use toolgate_parser::json::walk;

use crate::json::Object;

/// Members that are nested deeper than this are not added up.
const MAX_DEPTH: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct ServerUsage {
    earlier_rounds: Object,
    round: Object,
}

impl ServerUsage {
    /// Within a round the counts are cumulative, so later ones replace earlier ones.
    pub(crate) fn read(&mut self, json: &str) {
        if let Some(usage) = Object::parse(json) {
            self.round.merge(&usage, &[]);
        }
    }

    pub(crate) fn next_round(&mut self) {
        self.earlier_rounds = self.total();
        self.round.clear();
    }

    pub(crate) fn of_this_round(&self) -> &Object {
        &self.round
    }

    /// The sum of all rounds. With one round, every member is as the upstream wrote it.
    pub(crate) fn total(&self) -> Object {
        let mut total = self.earlier_rounds.clone();
        add(&mut total, &self.round, MAX_DEPTH);
        total
    }
}

fn add(total: &mut Object, round: &Object, depth: usize) {
    for (key, json) in round.members() {
        let more = str::from_utf8(json).unwrap_or_default();
        let Some(so_far) = total.get(key) else {
            total.set(key, json);
            continue;
        };
        if let (Some(mut inner), Some(more)) = (Object::parse(so_far), Object::parse(more))
            && depth > 0
        {
            add(&mut inner, &more, depth - 1);
            total.set(key, inner);
        } else if let Some(sum) = sum(so_far, more) {
            total.set(key, sum.as_bytes());
        } else if walk::items(more).next().is_some() {
            total.append(key, json);
        } else if more != "null" && !more.starts_with('[') {
            total.set(key, json);
        }
    }
}

fn sum(one: &str, other: &str) -> Option<String> {
    if let (Ok(one), Ok(other)) = (one.parse::<u64>(), other.parse::<u64>()) {
        return Some(one.saturating_add(other).to_string());
    }
    let sum = one.parse::<f64>().ok()? + other.parse::<f64>().ok()?;
    serde_json::Number::from_f64(sum).map(|number| number.to_string())
}
