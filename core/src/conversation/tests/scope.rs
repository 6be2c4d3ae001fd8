//! Which tools reach the upstream.

use super::*;
use crate::ToolChoice;

fn everything() -> Value {
    let mut programmatic = tool("query");
    programmatic["allowed_callers"] = json!(["code_execution_20260120"]);
    json!({
        "container": "c_1",
        "mcp_servers": [{"name": "x"}],
        "tools": [
            {"type": "web_search_20260209", "name": "web_search", "max_uses": 3, "allowed_callers": ["direct"]},
            {"type": "web_search_20250305", "name": "web_search"},
            {"type": "code_execution_20260120", "name": "code_execution"},
            {"type": "mcp_toolset", "mcp_server_name": "x"},
            {"type": "bash_20250124", "name": "bash"},
            tool("web_search"),
            programmatic,
        ],
    })
}

#[test]
fn all_passes_everything() {
    let sent = send(Api::Messages, everything(), &target(Dialect::Anthropic));
    for member in ["tools", "container", "mcp_servers"] {
        assert_eq!(sent.body[member], everything()[member]);
    }
}

#[test]
fn direct_keeps_the_clients_tools_and_one_plain_search() {
    let direct = ModelServer {
        tool_scope: Some(ToolScope::Direct),
        ..target(Dialect::Anthropic)
    };
    let sent = send(Api::Messages, everything(), &direct);
    let search = json!({"type": "web_search_20250305", "name": "web_search", "max_uses": 3});
    assert_eq!(
        sent.body["tools"],
        json!([search, {"type": "bash_20250124", "name": "bash"}, tool("query")])
    );
    assert!(sent.body.get("container").is_none() && sent.body.get("mcp_servers").is_none());
    assert!(sent.conversation.tools().spec("web_search").is_none());
    assert_eq!(sent.repairs, [HistoryRepair::ToolLeftOut]);
}

#[test]
fn another_upstream_gets_only_tools_with_a_schema() {
    assert_eq!(
        tool_names(&send(Api::Messages, everything(), &target(Dialect::OpenAi))),
        ["web_search", "query"]
    );
}

#[test]
fn an_openai_client_gets_anthropics_search() {
    let place = json!({"type": "approximate", "city": "Oslo"});
    let wrapped = json!({"type": "approximate", "approximate": {"city": "Oslo"}});
    for (api, request) in [
        (
            Api::Chat,
            json!({"web_search_options": {"user_location": wrapped}}),
        ),
        (
            Api::Responses,
            json!({"tools": [{"type": "web_search_preview", "user_location": place}]}),
        ),
    ] {
        let search =
            json!({"type": "web_search_20250305", "name": "web_search", "user_location": place});
        assert_eq!(
            send(api, request, &target(Dialect::Anthropic)).body["tools"],
            json!([search])
        );
    }
}

#[test]
fn parallel_calls_are_turned_off_upstream_and_in_the_parser() {
    let single = |dialect| ModelServer {
        parallel_calls: false,
        ..target(dialect)
    };
    let request = json!({"tools": [function("Bash")], "parallel_tool_calls": true});
    let sent = |dialect| send(Api::Chat, request.clone(), &single(dialect));
    assert_eq!(sent(Dialect::OpenAi).body["parallel_tool_calls"], false);
    assert_eq!(
        sent(Dialect::Anthropic).body["tool_choice"],
        json!({"type": "auto", "disable_parallel_tool_use": true})
    );
    assert!(sent(Dialect::Qwen).text().contains("never more in a reply"));
    for &dialect in crate::Dialect::ALL {
        assert_eq!(
            sent(dialect)
                .conversation
                .parser_options(&single(dialect), Default::default())
                .max_calls,
            1
        );
    }
}

#[test]
fn the_parallel_flag_is_not_sent_where_the_api_refuses_it() {
    let single = ModelServer {
        parallel_calls: false,
        ..target(Dialect::Anthropic)
    };
    let no_calls = json!({"tools": [tool("Bash")], "tool_choice": {"type": "none"}});
    for request in [everything(), no_calls, json!({})] {
        assert!(
            !send(Api::Messages, request, &single)
                .text()
                .contains("disable_parallel_tool_use")
        );
    }
}

#[test]
fn a_demand_that_a_server_tool_can_meet_is_not_the_gates() {
    for choice in [
        json!({"type": "any"}),
        json!({"type": "tool", "name": "web_search"}),
    ] {
        let request = json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}], "tool_choice": choice});
        let sent = send(Api::Messages, request, &target(Dialect::Anthropic));
        assert_eq!(sent.body["tool_choice"], choice);
        assert_eq!(sent.conversation.toolbox.gated_choice(), ToolChoice::Auto);
    }
}

#[test]
fn allowed_tools_narrows_the_offer() {
    let choice = json!({"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [function("B")]}});
    let request = json!({"tools": [function("A"), function("B")], "tool_choice": choice});
    let mut server = target(Dialect::OpenAi);
    let sent = send(Api::Chat, request.clone(), &server);
    assert_eq!(
        (tool_names(&sent), &sent.body["tool_choice"]),
        (vec!["A", "B"], &choice)
    );
    assert!(sent.conversation.tools().spec("A").is_none());
    server.profile.quirks |= Quirk::NoNamedChoice;
    let sent = send(Api::Chat, request, &server);
    assert_eq!(
        (tool_names(&sent), &sent.body["tool_choice"]),
        (vec!["B"], &json!("required"))
    );
}
