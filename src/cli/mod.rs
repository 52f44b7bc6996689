//! The command line: one file for each command or group of commands. It reads the views and calls the functions through
//! `db::api`, and may not score, advise or change a table itself.

mod abandoned;
mod access;
mod advice;
mod apply;
mod args;
mod catalog;
mod check;
mod config;
mod connect;
mod demo;
mod health;
mod logging;
mod output;
mod plan;
mod policy;
mod scan;
mod show;
mod status;
mod storage;
mod ui;
mod undo;
mod work;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use self::args::{Cli, Command, DbCommand, OutputFormat};
use self::output::outln;
use crate::db::{Db, code_of};

/// The database connection and the output format that most commands need.
struct Session {
    db: Db,
    format: OutputFormat,
}

pub fn main() -> ExitCode {
    crate::runtime::heap::configure();
    let cli = Cli::parse();
    logging::start(cli.log_format, matches!(cli.command, Command::Worker(_)));
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(cli));
        // A read that hangs on a dead mount must not keep the process alive.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        let mut message = format!("{error:#}");
        // 42501 is insufficient_privilege.
        if code_of(&error) == Some("42501") && message.contains("permission denied for") {
            message += ". This login needs a role such as icepatrol_reader, icepatrol_operator or icepatrol_admin";
        }
        output::print_error(&message);
        ExitCode::FAILURE
    })
}

async fn run(cli: Cli) -> Result<ExitCode> {
    let url = cli.database_url.as_deref().filter(|url| !url.trim().is_empty());
    let session = async || Ok::<_, anyhow::Error>(Session { db: connect::open(url).await?, format: cli.format });
    match cli.command {
        Command::Demo => demo::run(&session().await?).await?,
        Command::Scan(args) => return scan::run(&session().await?, args).await,
        Command::Health { target } => {
            let session = session().await?;
            health::print(&session, &session.db.find_target(target.as_deref()).await?).await?;
        }
        Command::Show { table } => show::run(&session().await?, &table).await?,
        Command::Recommendations { target, all } => advice::list(&session().await?, target.as_deref(), all).await?,
        Command::Dismiss { id, reason, until } => advice::dismiss(&session().await?, id, reason, until).await?,
        Command::Reopen { id } => {
            session().await?.db.reopen(id).await?;
            outln!("Recommendation {id} is open.");
        }
        Command::Check(args) => return check::run(&session().await?, args).await,
        Command::Plan(args) => return plan::run(&session().await?, args).await,
        Command::Apply(args) => return apply::run(&session().await?, args).await,
        Command::Discard { id } => {
            session().await?.db.discard_plan(id).await?;
            outln!("Plan {id} is discarded. Nothing was changed.");
        }
        Command::Trash { target } => undo::list_trash(&session().await?, target.as_deref()).await?,
        Command::Restore(args) => return undo::restore(&session().await?, args).await,
        Command::Rollback(args) => return undo::rollback(&session().await?, args).await,
        Command::Abandoned(command) => return abandoned::run(&session().await?, command).await,
        Command::Storage { target } => storage::print(&session().await?, target.as_deref()).await?,
        Command::Status => status::print(&session().await?).await?,
        Command::Pause { target } => status::pause(&session().await?, target.as_deref()).await?,
        Command::Resume { target, only } => status::resume(&session().await?, target.as_deref(), only).await?,
        Command::Catalog(command) => catalog::run(&session().await?, command).await?,
        Command::Policy(command) => policy::run(&session().await?, command).await?,
        Command::Access(command) => access::run(&session().await?, command).await?,
        Command::Audit(args) => access::print_audit_log(&session().await?, args).await?,
        Command::Config(command) => return config::run(&session().await?, command).await,
        Command::Worker(args) => work::serve(url, args).await?,
        Command::Ui(args) => ui::serve(url, args).await?,
        Command::Migrate => connect::migrate(url).await?,
        Command::Db(DbCommand::Url) => connect::print_url(url).await?,
        Command::Db(DbCommand::Stop) => connect::stop()?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "icepatrol", &mut script);
            outln!("{}", String::from_utf8_lossy(&script).trim_end());
        }
    }
    Ok(ExitCode::SUCCESS)
}
