//! Reads the config file: upstreams, routes, named client keys and recipes for agents.
//!
//! Every error names the line, the key and the fix, and never quotes a value that may be a secret.
//!
//! It may use the rest of `config`, and `upstreams`.

mod agents;
mod node;

use std::sync::Arc;

pub(crate) use self::agents::read_agents;
use self::node::{Fields, Node};
use super::options::{self, Lookup, Setting};
use super::secrets::ClientKey;
use super::{Agent, FlagValues, upstream, values};
use crate::Error;
use crate::upstreams::model_map::{MAX_NAME_CHARS, without_groups};
use crate::upstreams::{FLAGS_UPSTREAM, ModelChoice, ModelServer, Route, Router, TargetSpec};

const VERSION: u64 = 1;
const MAX_BYTES: usize = 1 << 20;
/// The most upstreams, routes, targets of one route, keys and agents.
const MAX_ENTRIES: usize = 1000;

/// An upstream's keys that mean what a flag does.
const AS_FLAGS: [(&str, &Setting); 12] = [
    ("url", options::UPSTREAM_URL),
    ("dialect", options::UPSTREAM_DIALECT),
    ("tools", options::TOOL_MODE),
    ("context_window", options::CONTEXT_WINDOW),
    ("max_output_tokens", options::MAX_OUTPUT_TOKENS),
    ("quirks", options::UPSTREAM_QUIRKS),
    ("text_calls", options::TEXT_CALLS),
    ("family", options::MODEL_FAMILY),
    ("starts_in_reasoning", options::STARTS_IN_REASONING),
    ("tool_scope", options::TOOL_SCOPE),
    ("parallel_tool_calls", options::PARALLEL_TOOL_CALLS),
    ("idle_timeout", options::UPSTREAM_IDLE_TIMEOUT),
];
/// The request members that toolgate must control, so a route's `body` may not set them.
const OWN_FIELDS: [&str; 8] = [
    "model",
    "messages",
    "system",
    "input",
    "tools",
    "tool_choice",
    "stream",
    "stream_options",
];

/// What a config file adds to the flags.
#[derive(Default)]
pub(super) struct ConfigFile {
    pub(super) upstreams: Vec<Arc<ModelServer>>,
    pub(super) routes: Vec<Route>,
    pub(super) keys: Vec<ClientKey>,
    pub(super) agents: Vec<Agent>,
    /// The environment variables that secrets were read from.
    pub(super) secret_variables: Vec<String>,
    /// Mistakes that leave the rest of the file usable.
    pub(super) warnings: Vec<String>,
}

/// Reads the text of a config file. An upstream that is the same in `earlier` keeps what is known of it.
pub(super) fn read(
    text: &str,
    flags: &FlagValues,
    earlier: &Router,
    variable: &dyn Fn(&str) -> Option<String>,
) -> Result<ConfigFile, Error> {
    if text.len() > MAX_BYTES {
        return Err(Error::invalid_request(format!(
            "it is larger than {MAX_BYTES} bytes"
        )));
    }
    let source = text.trim_start_matches('\u{feff}');
    let document = node::parse(source)?;
    let mut reader = Reader {
        flags,
        earlier,
        variable,
        config: ConfigFile::default(),
    };
    reader.read(&Node::root(source, &document))?;
    Ok(reader.config)
}

struct Reader<'a> {
    flags: &'a FlagValues,
    earlier: &'a Router,
    variable: &'a dyn Fn(&str) -> Option<String>,
    config: ConfigFile,
}

impl Reader<'_> {
    fn read(&mut self, root: &Node<'_>) -> Result<(), Error> {
        // The version is checked first, since a newer file may have any key.
        match root
            .members()?
            .iter()
            .find(|member| member.key.eq_ignore_ascii_case("version"))
        {
            None => {
                return Err(root.fault(format!(
                    "version is missing; begin the file with version = {VERSION}"
                )));
            }
            Some(version) => version.read(check_version)?,
        }
        let file = root.fields(&["version", "upstreams", "routes", "keys", "agents"])?;
        for upstream in within_limit(file.members_of("upstreams")?)? {
            let upstream = self.upstream(&upstream)?;
            self.config.upstreams.push(Arc::new(upstream));
        }
        for route in within_limit(file.get("routes").map(Node::items).unwrap_or_default())? {
            let read = self.route(&route)?;
            if let Some(reason) = self.why_unreachable(&read) {
                let warning = route.fault(format!("this route can never match: {reason}"));
                self.config
                    .warnings
                    .push(format!("the config file, {warning}"));
            }
            self.config.routes.push(read);
        }
        for key in within_limit(file.members_of("keys")?)? {
            let key = self.client_key(&key)?;
            self.config.keys.push(key);
        }
        self.config.agents = agents::read_all(&file)?;
        if self.config.routes.is_empty() && self.flags.upstream.is_none() {
            let name = self
                .config
                .upstreams
                .first()
                .map_or("NAME", |upstream| &upstream.name);
            return Err(root.fault(format!(
                r#"there is no route; add [[routes]] with match = "*" and use = ["{name}"]"#
            )));
        }
        Ok(())
    }

    fn upstream(&mut self, node: &Node<'_>) -> Result<ModelServer, Error> {
        let name = name_of(node)?;
        if self
            .upstreams()
            .any(|other| other.name.eq_ignore_ascii_case(name))
        {
            return Err(node.fault(format!(
                "the name is taken (--upstream is {FLAGS_UPSTREAM:?}); choose another"
            )));
        }
        let others = ["key_env", "key", "headers", "headers_env"];
        let fields = node.fields(&Vec::from_iter(
            AS_FLAGS.map(|(key, _)| key).into_iter().chain(others),
        ))?;
        fields.require("url", r#""http://127.0.0.1:8080/v1""#)?;
        let find =
            |variable: &str| fields.get(AS_FLAGS.iter().find(|it| it.1.variable == variable)?.0);
        // A value of the wrong TOML type is reported here, since the lookup below cannot fail.
        for (key, _) in AS_FLAGS {
            if let Some(node) = fields.get(key) {
                node.text()?;
            }
        }
        let lookup = |variable: &str| match find(variable) {
            Some(node) => node.text().ok(),
            None => self.flags.for_every_upstream.get(variable).cloned(),
        };
        let mut server = upstream::read(name, &Lookup(&lookup))
            .map_err(|bad| find(bad.setting.variable).unwrap_or(node).fault(bad.advice))?;
        server.key = self.secret(&fields)?;
        for (table, is_variable) in [("headers", false), ("headers_env", true)] {
            for field in fields.members_of(table)? {
                let value = if is_variable {
                    self.value_of(&field)?
                } else {
                    check_no_placeholder(&field, "move the field to headers_env")?;
                    field.text()?
                };
                let (name, value) =
                    values::header(field.key, &value).map_err(|advice| field.fault(advice))?;
                server.headers.push(name.as_str(), value);
            }
        }
        let mut earlier = self.earlier.upstreams.iter();
        if let Some(same) = earlier.find(|earlier| earlier.is_same(&server)) {
            server.inherit_knowledge(same);
        }
        Ok(server)
    }

    fn route(&self, node: &Node<'_>) -> Result<Route, Error> {
        let fields = node.fields(&["match", "use", "escalate_to", "body"])?;
        let pattern = fields.require("match", r#""*""#)?.string()?.to_owned();
        let listed = fields.require("use", r#"["upstream/model"]"#)?;
        let targets = within_limit(listed.items())?;
        if targets.is_empty() {
            return Err(listed.fault(r#"it is empty; name a target, as "upstream/model""#));
        }
        if let Some(own) = fields
            .members_of("body")?
            .iter()
            .find(|field| OWN_FIELDS.contains(&field.key))
        {
            return Err(own.fault("toolgate sets this field itself; remove it"));
        }
        Ok(Route {
            pattern,
            targets: targets
                .iter()
                .map(|target| self.target(target))
                .collect::<Result<_, _>>()?,
            escalate_to: fields
                .get("escalate_to")
                .map(|target| self.target(target))
                .transpose()?,
            body: fields
                .get("body")
                .map(Node::json)
                .transpose()?
                .map(|body| body.to_string().into()),
        })
    }

    /// Why no name can get to `route`, which follows the routes that have been read.
    fn why_unreachable(&self, route: &Route) -> Option<String> {
        let pattern = &route.pattern;
        let plain = without_groups(pattern);
        if plain != pattern {
            return Some(format!(
                "a name loses its [...] group before it is matched; write match = {plain:?}"
            ));
        }
        if pattern.contains([',', '|', '^', '$', '?']) {
            return Some("a match is one name, in which only * has a special meaning; give each name a route".into());
        }
        // Only a `*` matches a `*`. So a pattern that matches this one's text takes all its names.
        let mut earlier = self.config.routes.iter();
        let at = earlier.position(|earlier| earlier.matches(pattern))?;
        Some(format!(
            "routes[{}] comes first and takes all of its names; move it above that one",
            at + 1
        ))
    }

    /// Whether `text` is several targets, as in `"box/a, cloud/b"`.
    fn is_list_of_targets(&self, text: &str) -> bool {
        let is_target = |word: &str| {
            let (name, _) = word.split_once('/').unwrap_or((word, ""));
            self.upstreams()
                .any(|known| known.name.eq_ignore_ascii_case(name))
        };
        text.contains(',') || text.split([' ', '\t', ';', '|']).skip(1).any(is_target)
    }

    /// Reads `upstream/model`, or `upstream` alone.
    fn target(&self, node: &Node<'_>) -> Result<TargetSpec, Error> {
        let text = node.string()?;
        if self.is_list_of_targets(text) {
            return Err(node.fault(
                r#"this is more than one target; give each its own string, as in use = ["a/x", "b/y"]"#,
            ));
        }
        let (name, model) = match text.split_once('/') {
            Some((name, model)) => (name, Some(model.trim())),
            None => (text, None),
        };
        let is_named = |known: &&Arc<ModelServer>| known.name.eq_ignore_ascii_case(name.trim());
        let Some(upstream) = self.upstreams().find(is_named).cloned() else {
            let known: Vec<_> = self.upstreams().map(|known| &*known.name).collect();
            let mut advice = format!("there is no upstream {name:?}; add [upstreams.{name}]");
            if !known.is_empty() {
                advice += &format!(", or use one of {}", known.join(", "));
            }
            return Err(node.fault(advice));
        };
        let Some(model) = model else {
            let model = ModelChoice::AsRequested;
            return Ok(TargetSpec { upstream, model });
        };
        if model.is_empty() || model.len() > MAX_NAME_CHARS || model.contains(char::is_control) {
            return Err(node.fault(format!(
                "write a model's name of up to {MAX_NAME_CHARS} characters after the slash, or no slash"
            )));
        }
        let model = ModelChoice::Named(model.into());
        Ok(TargetSpec { upstream, model })
    }

    fn client_key(&mut self, node: &Node<'_>) -> Result<ClientKey, Error> {
        let name = name_of(node)?;
        let fields = node.fields(&["key_env", "key", "admin"])?;
        let secret = self.secret(&fields)?;
        let secret = secret
            .ok_or_else(|| node.fault(r#"the key is missing; add key_env = "A_VARIABLE""#))?;
        let is_admin = fields
            .get("admin")
            .map(|admin| admin.read(values::boolean))
            .transpose()?;
        let mut others = self.flags.keys.iter().chain(&self.config.keys);
        match others.find(|other| other.secret == secret || other.name == name) {
            Some(other) => Err(node.fault(format!(
                "{} has the same key or name; give each its own",
                other.name
            ))),
            None => Ok(ClientKey {
                name: name.into(),
                secret,
                is_admin: is_admin.unwrap_or(false),
            }),
        }
    }

    fn secret(&mut self, fields: &Fields<'_>) -> Result<Option<String>, Error> {
        let (node, text) = match (fields.get("key_env"), fields.get("key")) {
            (None, None) => return Ok(None),
            (Some(_), Some(key)) => return Err(key.fault("key_env is given too; remove one")),
            (Some(variable), None) => (variable, self.value_of(variable)?),
            (None, Some(key)) => {
                check_no_placeholder(key, r#"write key_env = "NAME""#)?;
                (key, key.string()?.to_owned())
            }
        };
        values::key(&text)
            .map(Some)
            .map_err(|advice| node.fault(advice))
    }

    /// The value of the variable that `node` names.
    fn value_of(&mut self, node: &Node<'_>) -> Result<String, Error> {
        let name = node.string()?;
        // Most likely it is the key itself, which must not be quoted.
        if !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(
                node.fault("write the name of an environment variable here, such as CLOUD_KEY")
            );
        }
        self.config.secret_variables.push(name.into());
        let value = (self.variable)(name)
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty());
        value.ok_or_else(|| {
            node.fault(format!(
                "the variable {name} is not set; set it before toolgate starts"
            ))
        })
    }

    /// The upstreams that a route may use.
    fn upstreams(&self) -> impl Iterator<Item = &Arc<ModelServer>> {
        self.config.upstreams.iter().chain(&self.flags.upstream)
    }
}

/// Refuses `${NAME}` or `$NAME` as a secret. The file does not expand these, so the text itself
/// would become the key, and anyone could guess it.
fn check_no_placeholder(node: &Node<'_>, advice: &str) -> Result<(), Error> {
    let text = node.text()?;
    let is_variable = |word: &str| {
        let is_name_byte = |byte: u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
        word.strip_prefix('$').is_some_and(|name| {
            name.starts_with(|c: char| c.is_ascii_uppercase()) && name.bytes().all(is_name_byte)
        })
    };
    if (text.contains("${") && text.ends_with('}')) || text.split(' ').any(is_variable) {
        return Err(node.fault(format!(
            "variables are not expanded here; to read one, {advice}"
        )));
    }
    Ok(())
}

fn check_version(text: &str) -> Result<(), String> {
    match text.parse() {
        Ok(VERSION) => Ok(()),
        Ok(newer) if newer > VERSION => Err(format!(
            "the file has version {newer}, and this toolgate reads version {VERSION}; upgrade toolgate"
        )),
        _ => Err(format!("write version = {VERSION}")),
    }
}

/// The name of an upstream or a key. It must be plain, since it goes unescaped into header fields,
/// metric labels and log lines.
fn name_of<'a>(node: &Node<'a>) -> Result<&'a str, Error> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !(1..=64).contains(&node.key.len()) || !node.key.bytes().all(is_plain) {
        let advice = "use a name of up to 64 letters, digits, dots, dashes and underscores";
        return Err(node.fault(advice));
    }
    Ok(node.key)
}

fn within_limit(nodes: Vec<Node<'_>>) -> Result<Vec<Node<'_>>, Error> {
    match nodes.get(MAX_ENTRIES) {
        Some(extra) => Err(extra.fault(format!(
            "there may be at most {MAX_ENTRIES} of these; remove some"
        ))),
        None => Ok(nodes),
    }
}
