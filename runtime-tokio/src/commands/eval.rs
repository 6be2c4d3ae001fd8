//! `toolgate eval`: runs the built-in tasks on each model, directly and through the gateway, and
//! prints the scores.

use std::io::{self, Write};
use std::iter;
use std::process::ExitCode;

use futures_util::{StreamExt, stream};
use toolgate::{Host, Tokio};
use toolgate_core::cli::{self, EvalOptions, Evaluation, TaskSet};
use toolgate_core::gateway::Gateway;
use toolgate_host::{Error, Flags, Log};

use super::output::{print, printable};
use super::setup::{self, Ask};
use super::start;

/// The status that shells give a command ended by Ctrl-C.
const INTERRUPTED: u8 = 130;

#[derive(Debug, clap::Args)]
pub(crate) struct EvalArgs {
    /// A model to evaluate; repeat it to compare several (default: the one that launch would use)
    #[arg(long, short, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    model: Vec<String>,
    /// How many tasks to run, up to 20 (default: 8, or 20 with --tune)
    #[arg(long, value_name = "N")]
    tasks: Option<usize>,
    /// Which tasks to run: report or tuning (default: report, or tuning with --tune)
    #[arg(long, value_name = "SET")]
    set: Option<TaskSet>,
    /// Run the tasks in only one of the two ways
    #[arg(long, value_name = "WAY", ignore_case = true)]
    only: Option<Way>,
    /// Also try the other ways to drive the model, and print the settings for one that is clearly better
    #[arg(long)]
    tune: bool,
    /// Let the model think, which is much slower (default: thinking is turned off)
    #[arg(long)]
    thinking: bool,
    /// How many tasks to run at once
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=64))]
    jobs: u16,
    /// Print one JSON object, with each task's score and transcript
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Way {
    Direct,
    Gateway,
}

pub(crate) async fn run(mut args: EvalArgs) -> Result<ExitCode, Error> {
    if args.tune && args.only == Some(Way::Direct) {
        return Err(Error::new(
            "--tune compares the gateway's settings, so it cannot go with --only direct",
        ));
    }
    setup::find_server(&mut args.flags).await?;
    let mut settings = args.flags.settings()?;
    for name in &args.model {
        cli::note_typed_model(&mut settings, name.trim());
    }
    // The log would bury the progress, so it is shown only on request.
    let _log = (args.flags.get("LOG_LEVEL")).map(|_| Log::start(io::stderr(), &settings));
    let host = start(settings).await?;
    host.print_warnings();
    let names = model_names(&host, &args.model).await?;
    let options = EvalOptions {
        set: args.set,
        tasks: args.tasks,
        skips_direct: args.only == Some(Way::Gateway),
        skips_gateway: args.only == Some(Way::Direct),
        tunes: args.tune,
        thinks: args.thinking,
    };
    let evaluation = cli::start_evaluation(host.gateway(), &names, options)?;

    let is_interrupted = tokio::select! {
        // The handler for Ctrl-C is in place before the first request is sent.
        biased;
        Ok(()) = tokio::signal::ctrl_c() => true,
        outcome = make_attempts(&host, &evaluation, args.jobs.into()) => outcome.map(|()| false)?,
    };
    if args.json {
        print(&(printable(&evaluation.to_json()) + "\n"))?;
    } else {
        print(&format!("\n{}", printable(&evaluation.to_text())))?;
    }
    Ok(if evaluation.is_complete() {
        ExitCode::SUCCESS
    } else if is_interrupted {
        ExitCode::from(INTERRUPTED)
    } else {
        ExitCode::FAILURE
    })
}

async fn model_names(host: &Host<Tokio>, typed: &[String]) -> Result<Vec<String>, Error> {
    if typed.is_empty() {
        return Ok(vec![
            setup::choose_model(host, None, 0, Ask::Never).await?.id,
        ]);
    }
    let listed = host.run(Gateway::refresh_models).await;
    let choose = |name| Ok(cli::model_for_agent(host.gateway(), name, listed.clone())?.id);
    typed.iter().map(|name| choose(Some(name))).collect()
}

async fn make_attempts(
    host: &Host<Tokio>,
    evaluation: &Evaluation,
    jobs: usize,
) -> Result<(), Error> {
    let mut attempts = stream::iter(iter::from_fn(|| evaluation.next_attempt()))
        .map(|pending| {
            host.run(move |gateway, now| cli::attempt(gateway, evaluation, pending, now))
        })
        .buffer_unordered(jobs);
    loop {
        for line in evaluation.take_progress() {
            // Nobody may be reading the progress, and the scores are still wanted.
            let _ = writeln!(io::stderr(), "{}", printable(&line));
        }
        match attempts.next().await {
            Some(outcome) => outcome?,
            None => return Ok(()),
        }
    }
}
