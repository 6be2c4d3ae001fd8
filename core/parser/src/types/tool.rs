//! The tools a model may call.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::{Error, ErrorKind};
use crate::schema::{Name, Schema};

/// The one argument that carries a free-text tool's input.
pub const FREEFORM_KEY: &str = "input";

/// For a call and schema below this size, even a check that uses all its steps takes only a few
/// milliseconds.
const LARGE_CHECK_BYTES: usize = 16 << 10;

/// One declared tool.
#[derive(Clone, Debug, Default)]
pub struct Tool(pub(crate) ToolSpec);

/// Everything about a [`Tool`], for a host that renames tools or has other kinds than functions.
#[derive(Clone, Debug, Default)]
pub struct ToolSpec {
    /// Unique among the tools; for a namespaced tool, the flattened name.
    pub name: String,
    /// The name the upstream knows, where it would refuse `name`.
    pub alias: Option<String>,
    /// The Responses namespace and the name within it.
    pub namespace: Option<(String, String)>,
    /// The JSON Schema of the arguments.
    pub schema: Option<Schema>,
    /// How its arguments are carried.
    pub kind: ToolKind,
}

/// The kinds of tool that a client runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolKind {
    /// It takes a JSON object.
    #[default]
    Function,
    /// A Responses custom tool: free text under [`FREEFORM_KEY`], which is never repaired.
    Freeform,
    /// The Responses `tool_search` tool that the client runs.
    Search,
    /// An Anthropic-defined client tool such as `bash_20250124`, whose schema only the API knows.
    Builtin,
}

impl Tool {
    /// A tool whose arguments follow the JSON Schema `schema`.
    ///
    /// # Errors
    /// When `schema` is not JSON.
    pub fn new(name: &str, schema: &str) -> Result<Self, Error> {
        ToolSpec::new(name, schema).map(Self)
    }

    /// The declared name.
    pub fn name(&self) -> &str {
        &self.0.name
    }
}

impl From<ToolSpec> for Tool {
    fn from(spec: ToolSpec) -> Self {
        Self(spec)
    }
}

impl ToolSpec {
    /// As [`Tool::new`].
    pub fn new(name: &str, schema: &str) -> Result<Self, Error> {
        let schema: Box<RawValue> = serde_json::from_str(schema).map_err(|error| {
            invalid(format!("the schema of tool {name:?} is not JSON: {error}"))
        })?;
        Ok(Self {
            name: name.to_owned(),
            schema: Some(schema.into()),
            ..Self::default()
        })
    }

    /// The keys that its schema declares.
    pub(crate) fn keys(&self) -> &[String] {
        self.schema.as_ref().map_or(&[], Schema::keys)
    }

    /// The name under which the model is offered the tool.
    pub fn upstream_name(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.name)
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}

/// The tools of one request. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Tools(Arc<Indexed>);

#[derive(Debug, Default)]
struct Indexed {
    tools: Box<[Tool]>,
    /// Each name and alias in lower case, with its tool's position; sorted.
    names: OnceLock<Vec<(String, usize)>>,
    comparable_names: OnceLock<Vec<Name>>,
    /// The size of the largest schema, and of the largest complex one if there is any.
    largest_schema: OnceLock<usize>,
    largest_complex_schema: OnceLock<Option<usize>>,
}

impl Tools {
    /// Reads a `tools` array in any of the three APIs' shapes, a request body that holds one, or
    /// an object that maps names to schemas.
    ///
    /// # Errors
    /// When `json` is none of these, or a tool has no name.
    pub fn from_json(json: &str) -> Result<Self, Error> {
        let json = json.trim_start_matches('\u{feff}').trim();
        let unreadable = |error| {
            invalid(format!(
                "the tools are not a list or an object of tools: {error}"
            ))
        };
        if json.starts_with('[') {
            let declarations: Vec<WrittenTool> = serde_json::from_str(json).map_err(unreadable)?;
            return declarations
                .into_iter()
                .enumerate()
                .map(|(at, tool)| tool.into_tool(at))
                .collect();
        }
        let members: BTreeMap<String, &RawValue> =
            serde_json::from_str(json).map_err(unreadable)?;
        if let Some(list) = members
            .get("tools")
            .filter(|list| list.get().starts_with('['))
        {
            return Self::from_json(list.get());
        }
        let named_schema = |(name, schema): (&String, &&RawValue)| {
            if schema.get().starts_with('{') {
                return Tool::new(name, schema.get());
            }
            Err(invalid(format!(
                "there is no \"tools\" list, and {name:?} does not map to a schema"
            )))
        };
        members.iter().map(named_schema).collect()
    }

    /// The tools in the order declared.
    pub fn iter(&self) -> impl Iterator<Item = &Tool> {
        self.0.tools.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.tools.is_empty()
    }

    /// The tool declared under exactly this name.
    pub fn spec(&self, name: &str) -> Option<&ToolSpec> {
        self.alike(name).find(|tool| tool.name == name)
    }

    /// The tools whose name or alias is `name` in any letter case, in the order declared.
    pub(crate) fn alike(&self, name: &str) -> impl Iterator<Item = &ToolSpec> + Clone + use<'_> {
        let names = self.0.names.get_or_init(|| self.names());
        let order = |known: &str| {
            known
                .bytes()
                .cmp(name.bytes().map(|byte| byte.to_ascii_lowercase()))
        };
        let first = names.partition_point(|(known, _)| order(known).is_lt());
        let end = names.partition_point(|(known, _)| order(known).is_le());
        names[first..end].iter().map(|&(_, at)| &self.0.tools[at].0)
    }

    pub(crate) fn has_name_that_starts_with(&self, start: &str) -> bool {
        let names = self.0.names.get_or_init(|| self.names());
        let start = start.to_ascii_lowercase();
        names
            .get(names.partition_point(|(known, _)| *known < start))
            .is_some_and(|(known, _)| known.starts_with(&start))
    }

    /// Whether checking calls of this size may take milliseconds.
    #[doc(hidden)]
    pub fn may_check_for_long(&self, call_bytes: usize) -> bool {
        let is_large = |schema_bytes: usize| call_bytes + schema_bytes / 8 > LARGE_CHECK_BYTES;
        let schemas = || self.iter().filter_map(|tool| tool.0.schema.as_ref());
        let size = |schema: &Schema| schema.get().len();
        // Most turns end here, and never search their schemas.
        let largest = || schemas().map(size).max().unwrap_or(0);
        if !is_large(*self.0.largest_schema.get_or_init(largest)) {
            return false;
        }
        let largest = || schemas().filter(|it| it.is_complex()).map(size).max();
        self.0
            .largest_complex_schema
            .get_or_init(largest)
            .is_some_and(is_large)
    }

    /// Each tool's name in the order declared, prepared once for comparing it with wrong names.
    pub(crate) fn comparable_names(&self) -> &[Name] {
        let prepare = || self.iter().map(|tool| Name::new(tool.name())).collect();
        self.0.comparable_names.get_or_init(prepare)
    }

    fn names(&self) -> Vec<(String, usize)> {
        let named = |(at, tool): (usize, &Tool)| {
            [tool.name(), tool.0.upstream_name()].map(|name| (name.to_ascii_lowercase(), at))
        };
        let mut names: Vec<_> = self.iter().enumerate().flat_map(named).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl FromIterator<Tool> for Tools {
    fn from_iter<I: IntoIterator<Item = Tool>>(tools: I) -> Self {
        Self(Arc::new(Indexed {
            tools: tools.into_iter().collect(),
            ..Indexed::default()
        }))
    }
}

#[derive(Deserialize)]
struct WrittenTool {
    name: Option<String>,
    #[serde(alias = "input_schema")]
    parameters: Option<Box<RawValue>>,
    function: Option<Box<WrittenTool>>,
}

impl WrittenTool {
    fn into_tool(self, position: usize) -> Result<Tool, Error> {
        match (self.function, self.name) {
            (Some(function), _) => function.into_tool(position),
            (None, Some(name)) if !name.is_empty() => Ok(Tool(ToolSpec {
                name,
                schema: self.parameters.map(Schema::from),
                ..ToolSpec::default()
            })),
            (None, _) => Err(invalid(format!("tools[{position}] has no name"))),
        }
    }
}

/// Whether the model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// It may.
    #[default]
    Auto,
    /// It must not: nothing is a call, and no marker is looked for.
    None,
    /// It must call one.
    Required,
    /// It must call the tool declared under this name, and no other.
    Named(String),
}
