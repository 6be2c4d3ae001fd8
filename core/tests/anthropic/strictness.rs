//! Each of these histories is refused when sent straight to the server, and accepted through toolgate.

use serde_json::json;
use toolgate_core::Api;

use crate::server::{ScriptedRound::Says, StrictServer};
use crate::support::*;

#[test]
fn what_the_server_refuses_is_repaired_on_the_way() {
    let step = |id| [assistant([call(id)]), user([result(id)])];
    let unsigned = json!({"type": "thinking", "thinking": "Hm", "signature": ""});
    for (history, refusal) in [
        (
            vec![assistant([call("a")]), user("Stop")],
            "without tool_result",
        ),
        (
            vec![assistant([call("a")]), user([text("See"), result("a")])],
            "without tool_result",
        ),
        (
            vec![assistant("Ok"), user([result("a")])],
            "unexpected tool_use_id",
        ),
        (
            vec![assistant([found("srvtoolu_1")]), user("So?")],
            "no server_tool_use",
        ),
        (
            vec![assistant([text(" "), text("Ok")]), user("So?")],
            "non-empty",
        ),
        (vec![assistant(json!([])), user("So?")], "non-empty"),
        ([step("a"), step("a")].concat(), "unique"),
        (step("functions.Bash:0").to_vec(), "ill-formed"),
        (
            vec![assistant([unsigned, text("Ok")]), user("So?")],
            "thinking was altered",
        ),
        (
            vec![json!({"role": "system", "content": "Mind"})],
            "bad role",
        ),
    ] {
        let mut request = request(&[vec![user("Hi")], history].concat());
        let mut server = StrictServer::new([Says(vec![text("Fine")], "end_turn")]);
        assert_eq!(
            reply(Api::Messages, &request, &settings(&[]), &mut server)["content"],
            json!([text("Fine")])
        );
        request["stream"] = true.into();
        assert!(
            server.check(&request).unwrap_err().contains(refusal),
            "{refusal}"
        );
    }
}

#[test]
fn thinking_that_the_client_altered_gets_the_servers_own_refusal() {
    let mut server = StrictServer::new([Says(vec![text("Fine")], "end_turn")]);
    let request = request(&[
        user("Hi"),
        assistant([thinking("Forged"), text("Ok")]),
        user("So?"),
    ]);
    let (status, body) = turn(Api::Messages, &request, &settings(&[]), &mut server);
    assert_eq!((status, server.requests.len()), (400, 1));
    assert!(body.contains("thinking was altered"));
}
