//! Reads the `[agents.NAME]` tables, of a config file or of the built-in recipes.

use super::node::{self, Fields, Node};
use super::{name_of, within_limit};
use crate::Error;
use crate::config::agent::{Agent, AgentOption, Lean, Setup, flag_of};
use crate::config::template::{Placeholder, Template};
use crate::config::values;

const SETUP_KEYS: [&str; 3] = ["env", "args", "files"];
const AGENT_KEYS: [&str; 11] = [
    "title",
    "command",
    "install",
    "min_window",
    "full_screen",
    "resume",
    "resume_latest",
    "overridden_by",
    "lean",
    "launched",
    "printed",
];

/// Reads a text that holds nothing but agents.
pub(crate) fn read_agents(source: &str) -> Result<Vec<Agent>, Error> {
    let document = node::parse(source)?;
    read_all(&Node::root(source, &document).fields(&["agents"])?)
}

pub(super) fn read_all(file: &Fields<'_>) -> Result<Vec<Agent>, Error> {
    let mut agents: Vec<Agent> = Vec::new();
    for node in within_limit(file.members_of("agents")?)? {
        let agent = agent(&node)?;
        if agents.iter().any(|other| other.is_named(&agent.name)) {
            return Err(node.fault("the name is there twice; remove one"));
        }
        agents.push(agent);
    }
    Ok(agents)
}

fn agent(node: &Node<'_>) -> Result<Agent, Error> {
    let name = name_of(node)?;
    let fields = node.fields(&[&SETUP_KEYS[..], &AGENT_KEYS].concat())?;
    let text = |key| fields.get(key).map(Node::string).transpose();
    let section = |key| match fields.get(key) {
        Some(table) => setup(&table.fields(&SETUP_KEYS)?),
        None => Ok(Setup::default()),
    };
    let min_window = min_window(&fields)?.unwrap_or(0);
    let mut overridden_by = Vec::new();
    for option in fields.members_of("overridden_by")? {
        let flags = option.text()?.split(',').map(Into::into).collect();
        overridden_by.push((option.key.to_owned(), flags));
    }
    let mut resume = Vec::new();
    for key in ["resume", "resume_latest"] {
        if let Some(list) = fields.get(key) {
            resume.push(
                list.items()
                    .iter()
                    .map(argument)
                    .collect::<Result<_, _>>()?,
            );
        }
    }
    Ok(Agent {
        name: name.into(),
        title: text("title")?.unwrap_or(name).into(),
        command: text("command")?.unwrap_or(name).into(),
        install: text("install")?.map(Into::into),
        is_full_screen: match fields.get("full_screen") {
            Some(flag) => flag.read(values::boolean)?,
            None => false,
        },
        min_window,
        always: setup(&fields)?,
        launched: section("launched")?,
        printed: section("printed")?,
        lean: match fields.get("lean") {
            Some(table) => Some(lean(table, min_window)?),
            None => None,
        },
        lean_text: None,
        overridden_by,
        resume,
    })
}

fn lean(table: &Node<'_>, usual_window: u64) -> Result<Lean, Error> {
    let fields = table.fields(&[&SETUP_KEYS[..], &["text", "min_window"]].concat())?;
    Ok(Lean {
        setup: setup(&fields)?,
        text: fields.get("text").map(Node::text).transpose()?,
        min_window: min_window(&fields)?.unwrap_or(usual_window),
    })
}

fn min_window(fields: &Fields<'_>) -> Result<Option<u64>, Error> {
    let node = fields.get("min_window");
    node.map(|node| node.read(values::tokens)).transpose()
}

fn setup(fields: &Fields<'_>) -> Result<Setup, Error> {
    let mut setup = Setup::default();
    for variable in within_limit(fields.members_of("env")?)? {
        let name = variable.key;
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name {
            return Err(variable.fault("use a variable's name of letters, digits and underscores"));
        }
        setup.env.push((name.into(), template(&variable)?));
    }
    for file in within_limit(fields.members_of("files")?)? {
        let name = name_of(&file)?;
        if name.chars().all(|c| c == '.') {
            return Err(file.fault(r#"use a file's name, such as "settings.json""#));
        }
        setup.files.push((name.into(), template(&file)?));
    }
    for node in within_limit(fields.get("args").map(Node::items).unwrap_or_default())? {
        let text = node.exact_text()?;
        let word = argument(&node)?;
        match setup.options.last_mut() {
            Some(option) if !text.starts_with('-') => option.words.push(word),
            _ => setup.options.push(AgentOption {
                flag: flag_of(&text).into(),
                words: vec![word],
            }),
        }
    }
    Ok(setup)
}

fn argument(node: &Node<'_>) -> Result<Template, Error> {
    let word = template(node)?;
    if word.uses(Placeholder::Key) || word.uses(Placeholder::Env) {
        return Err(node.fault(
            "other users of the machine can read a program's arguments; pass the key in env or in a file",
        ));
    }
    Ok(word)
}

fn template(node: &Node<'_>) -> Result<Template, Error> {
    Template::parse(&node.exact_text()?).map_err(|advice| node.fault(advice))
}
