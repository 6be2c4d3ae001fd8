//! The tools that a request offers, and which of them an upstream gets.

use std::collections::BTreeMap;

use super::pairing::Pairing;
use super::{Changes, names};
use crate::json::{EscapedText, Json, Object};
use crate::upstreams::Quirk;
use crate::{Error, ToolChoice, Tools};
use toolgate_parser::{ToolKind, ToolSpec};

pub(crate) const WEB_SEARCH: &str = "web_search";
const BUILTIN_FUNCTION: &str = "builtin_function";
/// The one search that brings no code execution with it.
const PLAIN_SEARCH: &str = "web_search_20250305";
const PLAIN_SEARCH_FIELDS: &[&str] = &[
    "max_uses",
    "allowed_domains",
    "blocked_domains",
    "user_location",
    "cache_control",
];
/// Claude Code declares it only to switch deferred loading on. It must never be called.
const PLACEHOLDER: &str = "DeferredToolPlaceholder";

#[derive(Clone, Debug, Default)]
pub(crate) struct Toolbox {
    pub(crate) offers: Vec<Offer>,
    /// Tools that the client runs though it has not declared them yet.
    pub(crate) late: Vec<ToolSpec>,
    /// `None` when the client did not say.
    pub(crate) choice: Option<ToolChoice>,
    /// The other members of an Anthropic `tool_choice`.
    pub(crate) choice_extra: Object,
    /// Whether a reply may hold several calls; `None` when nobody said.
    pub(crate) parallel: Option<bool>,
    /// The request's own members for tools still say all of the above, so on their own protocol they can be forwarded.
    /// Whatever changes the toolbox clears this.
    pub(crate) as_written: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Offer {
    Client(ClientTool),
    Server(ServerTool),
}

/// A tool that the client runs.
#[derive(Clone, Debug)]
pub(crate) struct ClientTool {
    pub(crate) tool: ToolSpec,
    pub(crate) description: Option<EscapedText>,
    pub(crate) extra: Object,
}

impl ClientTool {
    /// Gives the declaration a name and members that the upstream takes, and says whether that took a quirk or an alias.
    fn fit(&mut self, pairing: Pairing, changes: &mut Changes) -> bool {
        let mut is_changed = false;
        if pairing.has(Quirk::NoStrict) && self.extra.get("strict").is_some() {
            self.extra.remove("strict");
            changes.quirk(Quirk::NoStrict);
            is_changed = true;
        }
        if !pairing.same_protocol() {
            let is_strict = self.extra.get("strict") == Some("true");
            changes.retain(&mut self.extra, |key| {
                key == "strict" && is_strict || key == "type"
            });
            self.extra.remove("type");
        }
        if pairing.aliases_names()
            && let Some(alias) = names::alias(&self.tool.name)
        {
            self.tool.alias = Some(alias);
            changes.rewrite(Changes::TOOL_RENAMED);
            is_changed = true;
        }
        is_changed
    }
}

/// A tool that the API runs.
#[derive(Clone, Debug)]
pub(crate) struct ServerTool {
    /// Its `type`.
    pub(crate) kind: String,
    pub(crate) name: Option<String>,
    /// Its other members, in Anthropic's terms.
    pub(crate) extra: Object,
    /// Its entry in the `tools` of a chat or Responses request.
    pub(crate) declaration: Option<Json>,
}

impl ServerTool {
    /// Kimi's `builtin_function`: the server runs it, but only once the client has answered a call to it.
    fn builtin_function(&self) -> Option<ToolSpec> {
        if self.kind != BUILTIN_FUNCTION {
            return None;
        }
        Some(ToolSpec {
            name: self.name.clone()?,
            kind: ToolKind::Builtin,
            ..ToolSpec::default()
        })
    }

    fn is_search(&self) -> bool {
        self.kind.starts_with(WEB_SEARCH)
    }

    /// A toolset that the client runs has no name, and only the API knows its tools. The gate knows them
    /// all as one, such as `computer_toolset`.
    fn client_toolset(&self) -> Option<ToolSpec> {
        let (family, _) = self
            .kind
            .split_once("_toolset")
            .filter(|(family, _)| *family != "mcp")?;
        Some(ToolSpec {
            name: format!("{family}_toolset"),
            kind: ToolKind::Builtin,
            ..ToolSpec::default()
        })
    }

    fn make_plain_search(&mut self, changes: &mut Changes) {
        self.kind = PLAIN_SEARCH.into();
        self.name = Some(WEB_SEARCH.into());
        changes.retain(&mut self.extra, |key| PLAIN_SEARCH_FIELDS.contains(&key));
    }
}

impl Toolbox {
    pub(crate) fn client_tools(&self) -> impl Iterator<Item = &ClientTool> + Clone {
        self.offers.iter().filter_map(|offer| match offer {
            Offer::Client(tool) => Some(tool),
            Offer::Server(_) => None,
        })
    }

    pub(crate) fn may_be_called(&self) -> bool {
        self.client_tools().next().is_some() && self.choice != Some(ToolChoice::None)
    }

    fn server_tools(&self) -> impl Iterator<Item = &ServerTool> {
        self.offers.iter().filter_map(|offer| match offer {
            Offer::Server(tool) => Some(tool),
            Offer::Client(_) => None,
        })
    }

    pub(crate) fn client_tool(&self, name: &str) -> Option<&ToolSpec> {
        self.client_tools()
            .map(|offer| &offer.tool)
            .find(|tool| tool.name == name)
    }

    fn has_server_tool(&self, name: &str) -> bool {
        self.server_tools()
            .any(|tool| tool.name.as_deref() == Some(name) || tool.kind == name)
    }

    /// Such a tool's name, like `$web_search`, is the server's own, though the protocol does not allow it.
    pub(super) fn has_builtin_function(&self) -> bool {
        self.server_tools()
            .any(|tool| tool.kind == BUILTIN_FUNCTION)
    }

    /// The tools whose calls may reach the client.
    pub(crate) fn callable(&self) -> Tools {
        let tools = self.client_tools().map(|offer| &offer.tool);
        let toolsets = self
            .server_tools()
            .filter_map(|tool| tool.client_toolset().or_else(|| tool.builtin_function()));
        tools
            .chain(&self.late)
            .filter(|tool| tool.name != PLACEHOLDER)
            .cloned()
            .chain(toolsets)
            .map(crate::Tool::from)
            .collect()
    }

    /// The choice as the gate enforces it. A server tool's call meets a demand for a call without
    /// ever passing the gate.
    pub(crate) fn gated_choice(&self) -> ToolChoice {
        match self.choice.clone().unwrap_or_default() {
            ToolChoice::Named(name) if self.client_tool(&name).is_none() => ToolChoice::Auto,
            ToolChoice::Required if self.server_tools().next().is_some() => ToolChoice::Auto,
            choice => choice,
        }
    }

    /// The name that the upstream knows the tool `name` by.
    pub(crate) fn upstream_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.client_tool(name).map_or(name, ToolSpec::upstream_name)
    }

    /// Narrows the offers to what can work on `pairing`, and says whether a tool was left out.
    pub(super) fn fit(
        &mut self,
        pairing: Pairing,
        parallel_calls: bool,
        changes: &mut Changes,
    ) -> Result<bool, Error> {
        let declared = self.offers.len();
        self.drop_repeats()?;
        if !(pairing.keeps_own_tools() && pairing.runs_server_tools()) {
            self.offers
                .retain(|offer| !matches!(offer, Offer::Client(it) if it.tool.name == PLACEHOLDER));
        }
        let offered = self.offers.len();
        self.refuse_unrunnable_search(pairing)?;
        if !pairing.keeps_own_tools() || pairing.limits_scope() {
            self.narrow(pairing, changes);
            self.as_written = false;
        }
        if offered < declared {
            self.as_written = false;
        }
        for offer in &mut self.offers {
            if let Offer::Client(offer) = offer
                && offer.fit(pairing, changes)
            {
                self.as_written = false;
            }
        }
        // Running code waits for every call it made, and the API refuses the flag beside it.
        if !parallel_calls && !self.is_programmatic() && !self.offers.is_empty() {
            self.parallel = Some(false);
            self.as_written = false;
        }
        self.check_choice(pairing)?;
        Ok(self.offers.len() < offered)
    }

    /// Keeps the first declaration of each tool: a Responses history repeats those it has loaded.
    fn drop_repeats(&mut self) -> Result<(), Error> {
        let mut seen = BTreeMap::new();
        let mut clash = None;
        self.offers.retain(|offer| {
            let Offer::Client(ClientTool { tool, .. }) = offer else {
                return true;
            };
            let first = seen.insert(tool.name.clone(), tool.namespace.clone());
            if first
                .as_ref()
                .is_some_and(|namespace| *namespace != tool.namespace)
            {
                clash = Some(tool.name.clone());
            }
            first.is_none()
        });
        match clash {
            None => Ok(()),
            Some(name) => Err(Error::invalid_request(format!(
                "two tools are both called {name:?} once their namespaces are flattened; rename one"
            ))),
        }
    }

    /// Refuses a search-only request that the upstream cannot run. Claude Code's WebSearch sends
    /// such a request, and would show the model's made-up answer as search results.
    fn refuse_unrunnable_search(&self, pairing: Pairing) -> Result<(), Error> {
        let nothing_else =
            self.client_tools().next().is_none() && self.choice != Some(ToolChoice::None);
        match self.server_tools().find(|tool| tool.is_search()) {
            Some(search)
                if pairing.api.protocol().searches_by_request
                    && nothing_else
                    && !pairing.runs_server_tools() =>
            {
                Err(Error::invalid_request(format!(
                    "web search is not available: {:?} is a server tool that only an Anthropic upstream \
                     with native tools can run. Use a search tool that runs on the client",
                    search.kind
                )))
            }
            _ => Ok(()),
        }
    }

    /// Keeps the client's own tools, and one plain search where the upstream can run it.
    fn narrow(&mut self, pairing: Pairing, changes: &mut Changes) {
        let loses_loader = self
            .server_tools()
            .any(|tool| tool.kind.starts_with("tool_search"));
        let mut wants_search = pairing.runs_server_tools();
        let name_is_taken = wants_search && self.server_tools().any(ServerTool::is_search);
        self.offers.retain_mut(|offer| match offer {
            Offer::Server(tool) if tool.client_toolset().is_some() => pairing.keeps_own_tools(),
            Offer::Server(tool) => {
                let keep = tool.is_search() && std::mem::take(&mut wants_search);
                if keep {
                    tool.make_plain_search(changes);
                }
                keep
            }
            Offer::Client(ClientTool { tool, extra, .. }) => {
                changes.retain(extra, |key| {
                    key != "allowed_callers" && !(loses_loader && key == "defer_loading")
                });
                let schema_is_known = tool.kind != ToolKind::Builtin || pairing.keeps_own_tools();
                schema_is_known && !(name_is_taken && tool.name == WEB_SEARCH)
            }
        });
    }

    fn is_programmatic(&self) -> bool {
        let by_code = |callers: &str| callers.contains("code_execution");
        self.client_tools()
            .any(|offer| offer.extra.get("allowed_callers").is_some_and(by_code))
    }

    fn check_choice(&mut self, pairing: Pairing) -> Result<(), Error> {
        match &self.choice {
            Some(ToolChoice::Named(name))
                if self.client_tool(name).is_none() && !self.has_server_tool(name) =>
            {
                let limit = if pairing.profile.runs_tools {
                    "within the tool scope"
                } else {
                    "that this upstream can use"
                };
                Err(Error::invalid_request(format!(
                    "tool_choice names {name:?}, which is not a declared tool {limit}"
                )))
            }
            _ if self.offers.is_empty() => {
                self.choice = None;
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
