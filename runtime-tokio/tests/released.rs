//! The commands of release 0.1.0 keep their arguments. The core's `released` test has the settings.

use std::process::Command;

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
