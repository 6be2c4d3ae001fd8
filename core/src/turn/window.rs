//! Notices that a prompt is too long for a server that cuts it without an error: LM Studio, and Ollama
//! where only its `/v1` can be reached. Through its own API, Ollama refuses such a prompt.
//!
//! An agent whose oldest messages are cut forgets its task, while one that gets an overflow error compacts its history.
//! An estimate is never reason enough to refuse a request. Before a round only a lower bound on the prompt's size counts,
//! and after it the count that the server reports.

use toolgate_parser::json::walk;

use super::plan::TurnPlan;
use crate::conversation::{Message, Role};
use crate::upstreams::Quirk;
use crate::{Dialect, End, Error, ErrorKind, Stop};

/// No server cuts a prompt shorter than this.
const SMALLEST_WINDOW: u64 = 256;
/// A server that cuts a prompt to its window may leave this many tokens free.
const CUT_MARGIN: u64 = 8;
/// What llama.cpp and LM Studio say when a prompt is too long, and also when parallel requests
/// have filled the cache that they share.
const FULL_CACHE_WORDS: &str = "context size has been exceeded";
/// What Ollama says when its own cut has taken the user's last message out of a Qwen prompt.
const LOST_QUERY_WORDS: &str = "no user query found";

impl TurnPlan {
    /// Whether the server may have cut this prompt without a word, so that its count proves nothing else.
    pub(super) fn may_be_cut(&self) -> bool {
        self.quirks().has(Quirk::SilentOverflow)
            && self
                .window()
                .is_none_or(|window| self.input_estimate > window / 2)
    }

    /// Gives `error` the kind and the counts of an overflow, if that is what it means.
    pub(super) fn reread_overflow(&self, error: Error) -> Error {
        self.add_ollamas_counts(self.reread_lost_query(self.reread_full_cache(error)))
    }

    /// Ollama refuses a prompt with no counts, by which agents decide how much to compact.
    fn add_ollamas_counts(&self, mut error: Error) -> Error {
        if error.kind != ErrorKind::ContextOverflow
            || self.upstream.profile.dialect != Dialect::Ollama
            || error.message.contains(" maximum")
        {
            return error;
        }
        let options = self.conversation.options.members.get("options");
        let asked_for = options.and_then(|json| walk::get(json, "num_ctx")?.parse().ok());
        if let Some(window) = asked_for.or(self.window()) {
            let size = self.input_estimate.max(window.saturating_add(1));
            error.message =
                format!("prompt is too long: {size} tokens > {window} maximum, by an estimate");
        }
        error.message += " (Ollama's window is set by --context-window, or by a request's num_ctx)";
        // Ollama had to load the model to count, so the next list has its window.
        let mut list = self.upstream.list_cache.lock();
        list.note_loaded(&self.conversation.model);
        error
    }

    /// Refuses a prompt that cannot fit, whatever the tokenizer.
    pub(super) fn check_window(&self) -> Result<(), Error> {
        if !self.quirks().has(Quirk::SilentOverflow) {
            return Ok(());
        }
        let Some(window) = self.window() else {
            return Ok(());
        };
        let least = self.conversation.least_message_tokens();
        if least > window {
            return Err(overflow(
                &format!("{least} tokens > {window} maximum"),
                "would cut",
            ));
        }
        Ok(())
    }

    /// Fails a round whose count shows that the prompt was cut. A call that has gone out cannot be taken back.
    pub(super) fn check_count(&self, End { stop, usage, .. }: &End) -> Result<(), Error> {
        let count = usage.input_tokens;
        if !self.quirks().has(Quirk::SilentOverflow)
            || usage.estimated
            || count == 0
            || *stop == Stop::ToolUse
        {
            return Ok(());
        }
        let window = self.window();
        // A count far above the window shows that the window has been raised since it was read.
        if let Some(window) = window
            && count.abs_diff(window) <= CUT_MARGIN
        {
            let size = count.max(window).saturating_add(1);
            return Err(overflow(
                &format!("{size} tokens > {window} maximum"),
                "has cut",
            ));
        }
        // A low count may also leave out a cached prefix, so it is believed only of a prompt that may be near the window.
        if window.is_some_and(|window| self.input_estimate <= window / 2) {
            return Ok(());
        }
        let least = self.conversation.least_message_tokens();
        if least > SMALLEST_WINDOW && count < least {
            return Err(overflow(
                &format!("{least} tokens, of which {count} were read"),
                "has cut",
            ));
        }
        Ok(())
    }

    /// Reads an error in [`LOST_QUERY_WORDS`] as an overflow, if the request did have words from the user.
    fn reread_lost_query(&self, error: Error) -> Error {
        let is_query = |it: &Message| it.role == Role::User && it.content.texts().next().is_some();
        if self.may_be_cut()
            && error.message.to_lowercase().contains(LOST_QUERY_WORDS)
            && self.asked().messages.iter().any(is_query)
        {
            return overflow("the user's message was dropped", "has cut");
        }
        error
    }

    /// Decides by the prompt's size which of the two an error in [`FULL_CACHE_WORDS`] means. With no
    /// known window, the parser's reading by the status stands.
    fn reread_full_cache(&self, error: Error) -> Error {
        if !error.message.to_lowercase().contains(FULL_CACHE_WORDS) {
            return error;
        }
        let Some(window) = self.window() else {
            return error;
        };
        if self.input_estimate > window / 2 {
            let message = format!("prompt is too long: {FULL_CACHE_WORDS}");
            return Error::new(ErrorKind::ContextOverflow, message);
        }
        let message = format!(
            "the upstream says that its {FULL_CACHE_WORDS}, though this prompt is far below its \
             window of {window} tokens: other requests may have filled its cache"
        );
        Error::new(ErrorKind::Upstream, message)
    }

    /// It is unknown while the model is not loaded.
    fn window(&self) -> Option<u64> {
        self.upstream.model(&self.conversation.model).context_window
    }
}

fn overflow(counts: &str, cuts: &str) -> Error {
    let advice = "raise its context length, which for Ollama is OLLAMA_CONTEXT_LENGTH";
    let message = format!(
        "prompt is too long: {counts} (a lower bound; the upstream {cuts} it in silence: {advice})"
    );
    Error::new(ErrorKind::ContextOverflow, message)
}
