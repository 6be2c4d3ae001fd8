//! The library and the commands of release 0.1.0. The core's `released` test has the settings.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::process::Command;

use toolgate::{Error, Host, Server, Settings, Tokio};

const _: fn(&Settings) -> Result<Tokio, Error> = Tokio::new;
const _: fn(&Server) -> SocketAddr = Server::address;
const _: fn(&Server) -> &Host<Tokio> = Server::host;
const _: fn(Settings, Error, Host<Tokio>) -> Originals =
    |settings, error, host| (settings, error, host);

type Originals = (
    toolgate_core::gateway::Settings,
    toolgate_host::Error,
    toolgate_host::Host<Tokio>,
);

fn shared<T: Send + Sync + Unpin + Debug + 'static>(value: T) -> T {
    value
}

#[tokio::test]
async fn a_server_binds_in_a_task_of_its_own() {
    let pairs = [
        ("UPSTREAM_URL", "http://127.0.0.1:8080/v1"),
        ("LISTEN_ADDRESS", "127.0.0.1:0"),
    ];
    let settings = Settings::from_pairs(&pairs).unwrap();
    shared(Tokio::new(&settings).unwrap());
    let bound: Result<Server, Error> = tokio::spawn(Server::bind(settings)).await.unwrap();
    let server = shared(bound.unwrap());
    assert_ne!(server.address().port(), 0);
    let _spawnable: Box<dyn Future<Output = ()> + Send> = Box::new(server.serve(async {}));
}

#[test]
fn each_command_keeps_its_arguments() {
    let table: [(&str, &[&str]); 5] = [
        ("serve", &["--upstream <URL>"]),
        (
            "launch",
            &[
                "<AGENT> [-- <ARGS>...]",
                "-m, --model <",
                "--print",
                "--log <",
                "--upstream <URL>",
            ],
        ),
        (
            "doctor",
            &["-m, --model <", "--timeout <SECONDS>", "--upstream <URL>"],
        ),
        (
            "replay",
            &["] <FILE>", "--tools <FILE>", "--dialect <", "--json"],
        ),
        ("demo", &["-V, --version"]),
    ];
    for (command, arguments) in table {
        let help = Command::new(env!("CARGO_BIN_EXE_toolgate"))
            .args([command, "--help"])
            .output()
            .unwrap();
        let help = String::from_utf8(help.stdout).unwrap();
        for argument in arguments {
            assert!(help.contains(argument), "{command} lacks {argument}");
        }
    }
}
