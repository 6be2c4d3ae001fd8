//! Fuzzes the decoding, repair and encoding of a request.
//!
//! Input: a byte for the API and the settings, then a client's request.

use serde_json::{Value, json};
use toolgate_core::exchange::{Action, Exchange};
use toolgate_core::gateway::Settings;
use toolgate_core::http::Headers;
use toolgate_core::{Api, Dialect, Time};

use crate::checks::{history, reply};
use crate::input::route;

pub const NEW_CHAT: &[u8] = br#"{"success": true, "data": {"id": "chat-1"}}"#;
const CLIENT_KEY: &str = "sk-client-0b7e41c9a2";

/// A request is refused with a 4xx, or goes upstream with a history that a server accepts and that
/// a second repair leaves alone.
pub fn request(input: &[u8]) {
    let [route_byte, body @ ..] = input else {
        return;
    };
    let (mut api, settings) = route(*route_byte);
    // `route` offers only the APIs whose replies the other targets can check.
    if route_byte & 3 == 3 {
        api = Api::Ollama;
    }
    let Some(sent) = translate(api, body, &settings) else {
        return;
    };
    let own_api = match settings.dialect() {
        Dialect::OpenAi => Api::Chat,
        Dialect::Anthropic => Api::Messages,
        _ => return,
    };
    if own_api == Api::Chat {
        history::check_openai(&sent)
    } else {
        history::check_anthropic(&sent)
    }
    // Prompt mode's own markers would be defused on a second pass, as any client's are.
    if settings.tool_mode() == toolgate_core::ToolMode::Native {
        // A member that the client's API does not define goes up unchecked, and may be invalid in the upstream's.
        let mut history = json!({"model": "m", "max_tokens": 100});
        for key in ["system", "messages", "tools", "thinking"] {
            if let Some(value) = sent.get(key) {
                history[key] = value.clone();
            }
        }
        let again = translate(own_api, history.to_string().as_bytes(), &settings);
        assert_eq!(
            again.as_ref().map(|again| &again["messages"]),
            Some(&sent["messages"])
        );
    }
}

fn translate(api: Api, body: &[u8], settings: &Settings) -> Option<Value> {
    let now = Time::default();
    let headers = [("x-api-key", CLIENT_KEY)].into_iter().collect();
    let mut exchange = Exchange::new(api, &headers, body.to_vec(), settings, 1, now);
    loop {
        match exchange
            .poll_action()
            .expect("the request is neither sent nor refused")
        {
            Action::Send(request) if request.url.ends_with("/chats/new") => {
                exchange.handle_upstream_head(200, &Headers::default(), now);
                exchange.handle_upstream_bytes(NEW_CHAT, now);
                exchange.handle_upstream_end(now);
            }
            Action::Send(request) => {
                assert!(
                    request
                        .headers
                        .iter()
                        .all(|(_, value)| !value.contains(CLIENT_KEY))
                );
                let json = String::from_utf8(request.body).expect("the upstream gets UTF-8");
                let error = serde_json::from_str::<Value>(&json)
                    .err()
                    .map(|error| error.to_string());
                let lone = error.is_some_and(|error| {
                    error.contains("surrogate") || error.contains("hex escape")
                });
                assert!(!lone, "a lone surrogate goes upstream: {json}");
                return reply::parse(&json);
            }
            Action::Respond { status, .. } => {
                assert!((400..500).contains(&status), "a bad request got {status}");
                return None;
            }
            _ => {}
        }
    }
}
