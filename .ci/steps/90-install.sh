#!/usr/bin/env bash
# Installs from Git and from the packaged crates, outside the checkout, and tries what comes out.
# The builds are debug ones in the checkout's target folder, so that they reuse its dependencies.
set -euo pipefail

checkout=$PWD
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

packages=(toolgate-parser toolgate-core toolgate-host toolgate toolgate-async-std toolgate-ffi)
cargo package --quiet --locked --allow-dirty --no-verify "${packages[@]/#/--package=}"
version=$(cargo pkgid toolgate-core | sed 's/.*[#@]//')
cd "$scratch"
for package in "${packages[@]}"; do
  tar -xzf "$CARGO_TARGET_DIR/package/$package-$version.crate"
  ls "$package-$version/LICENSE"
done

cargo install --quiet --locked --debug --root from-git --git "file://$checkout" toolgate
TOOLGATE=from-git/bin/toolgate python "$checkout/.ci/e2e/installed.py"

# The packages are in no registry, so the unpacked ones stand in for it.
mkdir .cargo
cat >.cargo/config.toml <<END
[patch.crates-io]
toolgate-parser.path = "toolgate-parser-$version"
toolgate-core.path = "toolgate-core-$version"
toolgate-host.path = "toolgate-host-$version"
END
# A packaged crate has no profiles, and under other ones every dependency would be built again.
sed -n '/^\[profile\./,/^$/p' "$checkout/Cargo.toml" >>.cargo/config.toml
cargo update --quiet --manifest-path "toolgate-$version/Cargo.toml" toolgate-parser toolgate-core toolgate-host
cargo install --quiet --locked --debug --root from-crates --path "toolgate-$version"
TOOLGATE=from-crates/bin/toolgate python "$checkout/.ci/e2e/installed.py"

cargo new --quiet --vcs none user
cd user
cargo add --quiet --path "../toolgate-core-$version"
cat >src/main.rs <<'END'
use toolgate_core::{Dialect, Event, Parser, ParserOptions, Stop, Tools};

fn main() {
    let tools = Tools::from_json(r#"{"ls": {"type": "object"}}"#).unwrap();
    let mut parser = Parser::new(Dialect::OpenAi, tools, ParserOptions::default());
    parser.feed_text(r#"<tool_call>{"name": "ls", "arguments": {}}</tool_call>"#);
    parser.finish_with(Stop::EndTurn);
    assert!(matches!(parser.poll(), Some(Event::Call(call)) if call.name == "ls"));
}
END
cargo run --quiet
