//! Reads the model families that a user adds, and checks each against its example.

use crate::{Error, ErrorKind, Event, Families, Parser, ParserOptions, Tools};

const EXAMPLE_TOOL: &str = r#"{"Bash": {"properties": {"command": {"type": "string"}}}}"#;

impl Families {
    /// The built-in families, and those of `json` before them. Set it as [`ParserOptions::families`].
    ///
    /// ```
    /// use toolgate_parser::{Event, Families, Parser, ParserOptions, Tools};
    ///
    /// let mut options = ParserOptions::default();
    /// options.families = Families::from_json(r#"{"version": 1, "families": [
    ///     {"name": "acme", "grammar": "json", "call": ["<|act|>{name}<|with|>", "<|done|>"]}]}"#)?;
    /// let mut parser = Parser::for_text(Tools::from_json(r#"{"ls": {}}"#)?, options);
    /// parser.feed_text("<|act|>ls<|with|>{}<|done|>");
    /// parser.finish();
    /// assert!(matches!(parser.poll(), Some(Event::Call(call)) if call.name == "ls"));
    /// # Ok::<(), toolgate_parser::Error>(())
    /// ```
    ///
    /// # Errors
    /// When a row is bad, or its example is not read as a call. The message names the field.
    pub fn from_json(json: &str) -> Result<Self, Error> {
        let invalid = |problem| Error::new(ErrorKind::InvalidRequest, problem);
        let families = Self::read(json).map_err(invalid)?;
        let tools = Tools::from_json(EXAMPLE_TOOL)?;
        let fails = |example: &String| !families.reads_example(example, &tools);
        let failed = families
            .added()
            .position(|family| family.example.as_ref().is_some_and(fails));
        match failed {
            Some(at) => Err(invalid(format!(
                r#"families[{at}].example: it is not read as one call to Bash with the command "ls""#
            ))),
            None => Ok(families),
        }
    }

    fn reads_example(&self, example: &str, tools: &Tools) -> bool {
        let options = ParserOptions {
            families: self.clone(),
            ..ParserOptions::default()
        };
        let mut parser = Parser::for_text(tools.clone(), options);
        parser.feed_text(example);
        parser.finish();
        let events = std::iter::from_fn(|| parser.poll().map(Event::into_owned));
        let calls = events.filter_map(|event| {
            if let Event::Call(call) = event {
                Some(call.arguments)
            } else {
                None
            }
        });
        calls
            .map(|arguments| arguments.replace(char::is_whitespace, ""))
            .eq([r#"{"command":"ls"}"#])
    }
}
