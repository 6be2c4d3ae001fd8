//! The config file: upstreams, routes and named client keys.

mod node;

use std::sync::Arc;

use self::node::{Fields, Node};
use super::model_map::MAX_NAME_CHARS;
use super::options::{self, Lookup, Setting};
use super::routing::{Route, TargetSpec};
use super::secrets::ClientKey;
use super::server::{FLAGS_UPSTREAM, ModelServer};
use super::{Settings, values};
use crate::Error;

const VERSION: u64 = 1;
const MAX_BYTES: usize = 1 << 20;
/// Of upstreams, of routes, of a route's targets and of keys.
const MAX_ENTRIES: usize = 1000;

/// An upstream's keys that mean what a flag does.
const AS_FLAGS: [(&str, &Setting); 10] = [
    ("url", options::UPSTREAM_URL),
    ("dialect", options::UPSTREAM_DIALECT),
    ("tools", options::TOOL_MODE),
    ("context_window", options::CONTEXT_WINDOW),
    ("max_output_tokens", options::MAX_OUTPUT_TOKENS),
    ("quirks", options::UPSTREAM_QUIRKS),
    ("text_calls", options::TEXT_CALLS),
    ("tool_scope", options::TOOL_SCOPE),
    ("parallel_tool_calls", options::PARALLEL_TOOL_CALLS),
    ("idle_timeout", options::UPSTREAM_IDLE_TIMEOUT),
];
/// What a turn could not be read or mended without.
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

/// The flags' upstream is not in it, and counts as the one after its last.
#[derive(Clone, Default)]
pub(crate) struct Config {
    pub(crate) upstreams: Vec<ModelServer>,
    pub(crate) routes: Vec<Route>,
    pub(super) keys: Vec<ClientKey>,
    /// Those that secrets were read from.
    pub(super) variables: Vec<String>,
}

impl Config {
    pub(super) fn of(upstream: ModelServer, route: Route) -> Self {
        Self {
            upstreams: vec![upstream],
            routes: vec![route],
            ..Self::default()
        }
    }
}

impl Settings {
    /// Takes the upstreams, routes and keys of a config file, in place of any earlier file's.
    /// `variable` finds the environment variables that the file names.
    ///
    /// ```
    /// use toolgate_core::Time;
    /// use toolgate_core::gateway::{Gateway, Settings};
    ///
    /// let file = r#"
    ///     version = 1
    ///     upstreams.box.url = "http://127.0.0.1:8080/v1"
    ///     routes = [{ match = "*", use = ["box/qwen3-coder"] }]
    /// "#;
    /// let mut settings = Settings::from_pairs(&[("TOOLGATE_CONFIG", "toolgate.toml")])?;
    /// settings.read_config(file, |name| std::env::var(name).ok())?;
    /// assert_eq!(Gateway::new(settings, 7, Time::default()).resolve_model("gpt-5").id, "qwen3-coder");
    /// # Ok::<(), toolgate_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// When the file has a mistake, and then nothing is changed. The message names the line, the key and the fix.
    pub fn read_config(
        &mut self,
        file: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(), Error> {
        if file.len() > MAX_BYTES {
            return Err(Error::invalid_request(format!(
                "it is larger than {MAX_BYTES} bytes"
            )));
        }
        let source = file.trim_start_matches('\u{feff}');
        let document = node::parse(source)?;
        let mut reader = Reader {
            settings: self,
            variable: &variable,
            config: Config::default(),
        };
        reader.read(&Node::root(source, &document))?;
        let mut changed = Self {
            config: Arc::new(reader.config),
            ..self.clone()
        };
        if let Some(first) = changed
            .config
            .upstreams
            .first()
            .filter(|_| !self.has_flags_upstream)
        {
            (changed.upstream_url, changed.dialect, changed.tool_mode) =
                (first.url.clone(), first.dialect, first.tool_mode);
        }
        changed.check_listen()?;
        *self = changed;
        Ok(())
    }
}

struct Reader<'a> {
    settings: &'a Settings,
    variable: &'a dyn Fn(&str) -> Option<String>,
    config: Config,
}

impl Reader<'_> {
    fn read(&mut self, root: &Node<'_>) -> Result<(), Error> {
        // First, since a newer file may have any key.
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
        let file = root.fields(&["version", "upstreams", "routes", "keys"])?;
        for upstream in within_limit(file.members_of("upstreams")?)? {
            let upstream = self.upstream(&upstream)?;
            self.config.upstreams.push(upstream);
        }
        for route in within_limit(file.get("routes").map(Node::items).unwrap_or_default())? {
            let route = self.route(&route)?;
            self.config.routes.push(route);
        }
        for key in within_limit(file.members_of("keys")?)? {
            let key = self.client_key(&key)?;
            self.config.keys.push(key);
        }
        if self.config.routes.is_empty() && !self.settings.has_flags_upstream {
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
            .upstream_names()
            .any(|other| other.eq_ignore_ascii_case(name))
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
        for (_, setting) in AS_FLAGS {
            find(setting.variable).map(Node::text).transpose()?;
        }
        let lookup = |variable: &str| match find(variable) {
            Some(node) => node.text().ok(),
            None => self.settings.for_all_upstreams.get(variable).cloned(),
        };
        let mut server = ModelServer::read(name, &Lookup(&lookup))
            .map_err(|bad| find(bad.setting.variable).unwrap_or(node).fault(bad.advice))?;
        server.key = self.secret(&fields)?;
        for (table, is_variable) in [("headers", false), ("headers_env", true)] {
            for field in fields.members_of(table)? {
                let value = if is_variable {
                    self.value_of(&field)?
                } else {
                    field.text()?
                };
                let (name, value) =
                    values::header(field.key, &value).map_err(|advice| field.fault(advice))?;
                server.headers.push(name.as_str(), value);
            }
        }
        // What is known of a server outlasts a reload that leaves it as it was.
        if let Some(known) = self
            .settings
            .config
            .upstreams
            .iter()
            .find(|known| known.is_same(&server))
        {
            (server.health, server.lessons) = (known.health.clone(), known.lessons.clone());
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

    fn target(&self, node: &Node<'_>) -> Result<TargetSpec, Error> {
        let text = node.string()?;
        let (name, model) = text
            .split_once('/')
            .map_or((text, None), |(name, model)| (name, Some(model.trim())));
        let Some(upstream) = self
            .upstream_names()
            .position(|known| known.eq_ignore_ascii_case(name.trim()))
        else {
            let known: Vec<_> = self.upstream_names().collect();
            let choice = if known.is_empty() {
                String::new()
            } else {
                format!(", or use one of {}", known.join(", "))
            };
            return Err(node.fault(format!(
                "there is no upstream {name:?}; add [upstreams.{name}]{choice}"
            )));
        };
        if model.is_some_and(|model| {
            model.is_empty() || model.len() > MAX_NAME_CHARS || model.contains(char::is_control)
        }) {
            let advice = format!(
                "write a model's name of up to {MAX_NAME_CHARS} characters after the slash, or no slash"
            );
            return Err(node.fault(advice));
        }
        Ok(TargetSpec {
            upstream,
            model: model.map(Into::into),
        })
    }

    fn client_key(&mut self, node: &Node<'_>) -> Result<ClientKey, Error> {
        let (name, fields) = (name_of(node)?, node.fields(&["key_env", "key", "admin"])?);
        let secret = self.secret(&fields)?;
        let secret = secret
            .ok_or_else(|| node.fault(r#"the key is missing; add key_env = "A_VARIABLE""#))?;
        let is_admin = fields
            .get("admin")
            .map(|admin| admin.read(values::boolean))
            .transpose()?;
        let mut others = self.settings.api_keys.iter().chain(&self.config.keys);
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
            (None, Some(key)) => (key, key.string()?.to_owned()),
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
        self.config.variables.push(name.into());
        let value = (self.variable)(name)
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty());
        value.ok_or_else(|| {
            node.fault(format!(
                "the variable {name} is not set; set it before toolgate starts"
            ))
        })
    }

    fn upstream_names(&self) -> impl Iterator<Item = &str> {
        let own = self.config.upstreams.iter().map(|upstream| &*upstream.name);
        own.chain(self.settings.has_flags_upstream.then_some(FLAGS_UPSTREAM))
    }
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

/// A name goes in headers, labels and log lines as it is.
fn name_of<'a>(node: &Node<'a>) -> Result<&'a str, Error> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    match (1..=64).contains(&node.key.len()) && node.key.bytes().all(is_plain) {
        true => Ok(node.key),
        false => {
            Err(node.fault("use a name of up to 64 letters, digits, dots, dashes and underscores"))
        }
    }
}

fn within_limit(nodes: Vec<Node<'_>>) -> Result<Vec<Node<'_>>, Error> {
    match nodes.get(MAX_ENTRIES) {
        Some(extra) => Err(extra.fault(format!(
            "there may be at most {MAX_ENTRIES} of these; remove some"
        ))),
        None => Ok(nodes),
    }
}
