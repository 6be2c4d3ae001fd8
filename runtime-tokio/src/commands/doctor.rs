//! `toolgate doctor`: sends a test call to each target, and reports whether it works.

use std::process::ExitCode;
use std::time::Duration;

use futures_util::StreamExt;
use toolgate::{Host, Tokio};
use toolgate_core::cli::{self, Doctor, Step};
use toolgate_core::gateway::Gateway;
use toolgate_core::http::Request;
use toolgate_host::{Error, Flags, Runtime, UpstreamEvent};

use super::setup::{self, Ask};
use super::{output, start};

#[derive(Debug, clap::Args)]
pub(crate) struct DoctorArgs {
    /// The model to try (default: the one that launch would use)
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
    /// How long to wait for each test call
    #[arg(long, value_name = "SECONDS", default_value_t = 180, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) async fn run(mut args: DoctorArgs) -> Result<ExitCode, Error> {
    setup::find_server(&mut args.flags).await?;
    let mut settings = args.flags.settings()?;
    if let Some(name) = &args.model {
        cli::note_typed_model(&mut settings, name);
    }
    let host = start(settings.clone()).await?;
    host.print_warnings();
    if settings.config_file.is_none() {
        return Ok(if check(&host, &args).await? {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        });
    }
    let mut failed = Vec::new();
    for (target, settings) in cli::split_by_target(&settings) {
        output::print(&format!("{target}\n"))?;
        if !check(&start(settings).await?, &args).await? {
            failed.push(target);
        }
        output::print("\n")?;
    }
    if !failed.is_empty() {
        return Err(Error::new(format!(
            "no test call got through to {}",
            failed.join(", ")
        )));
    }
    output::print("Every target works.\n")?;
    Ok(ExitCode::SUCCESS)
}

/// Whether the one target of `host` is usable.
async fn check(host: &Host<Tokio>, args: &DoctorArgs) -> Result<bool, Error> {
    let listed = host.run(Gateway::refresh_models).await;
    let name = setup::model_name(host.gateway(), args.model.as_deref(), 0, Ask::Never)?;
    let mut doctor = cli::start_doctor(host.gateway(), name.as_deref(), listed, host.now())?;
    loop {
        match doctor.poll() {
            Step::Say(line) => output::print(&format!("{line}\n"))?,
            Step::Send(request) => {
                let patience = Duration::from_secs(args.timeout);
                if tokio::time::timeout(patience, ask(host, request, &mut doctor))
                    .await
                    .is_err()
                {
                    doctor.handle_failure(&format!(
                        "no whole answer in {} s (--timeout)",
                        args.timeout
                    ));
                }
            }
            step => return Ok(matches!(step, Step::Done { usable: true })),
        }
    }
}

async fn ask(host: &Host<Tokio>, request: Request, doctor: &mut Doctor) {
    let mut response = host.runtime().send(request);
    while doctor.is_waiting() {
        match response.next().await {
            Some(Ok(UpstreamEvent::Head(status, headers))) => doctor.handle_head(status, &headers),
            Some(Ok(UpstreamEvent::Body(bytes))) => doctor.handle_bytes(&bytes),
            Some(Ok(_)) => {}
            Some(Err(error)) => {
                doctor.handle_failure(&Error::caused("the request failed", &*error).to_string())
            }
            None => doctor.handle_end(),
        }
    }
}
