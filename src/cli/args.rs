//! The commands and their flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, Utc};
use clap::builder::BoolishValueParser;
use clap::{ArgAction, ArgGroup, Args, Parser, Subcommand, ValueEnum, value_parser};

use super::access::{AccessCommand, AuditArgs};
use super::check::CheckArgs;
use super::config::ConfigCommand;
use super::ui::UiArgs;
use crate::record::plan::RewriteOptions;
use crate::units;

const AFTER_HELP: &str = "Start with `icepatrol demo`, or `icepatrol scan FOLDER` on a warehouse of your own.

A TARGET is a catalog, a namespace or a table: prod, prod.sales or prod.sales.orders.
Exit codes: 0 done; 1 failed or refused; 2 usage; 3 a table is under --fail-under, unreadable or damaged, or
`config apply --check` found a difference.";

/// Scores lakehouse tables, says what maintenance they need, and does it when asked.
#[derive(Parser)]
#[command(name = "icepatrol", version, after_help = AFTER_HELP, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The Postgres to use. Without one, a private server runs under ICEPATROL_HOME
    #[arg(
        long,
        global = true,
        env = "ICEPATROL_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL",
        help_heading = "Global options"
    )]
    pub database_url: Option<String>,
    /// How reports are printed
    #[arg(long, global = true, value_enum, ignore_case = true, default_value_t, help_heading = "Global options")]
    pub format: OutputFormat,
    /// How logs are written to standard error. ICEPATROL_LOG sets the level
    #[arg(
        long,
        global = true,
        env = "ICEPATROL_LOG_FORMAT",
        value_enum,
        ignore_case = true,
        default_value_t,
        help_heading = "Global options"
    )]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum OutputFormat {
    #[default]
    Table,
    Json,
    Csv,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a sample lakehouse, scan it and show the result
    Demo,
    /// Scan a folder, a catalog's URL or a target now, and print health and advice
    Scan(ScanArgs),
    /// List tables with their scores, worst first
    Health { target: Option<String> },
    /// Explain one table: its score, trend and advice
    Show { table: String },
    /// Show where the bytes under the tables' locations go, and what has been freed
    Storage { target: Option<String> },
    /// List the open recommendations, most pressing first
    Recommendations {
        target: Option<String>,
        /// Include dismissed and resolved ones
        #[arg(long)]
        all: bool,
    },
    /// Take a recommendation out of the feed until it gets worse
    Dismiss {
        #[arg(value_parser = parse_id)]
        id: i64,
        /// Why; it is kept with your name
        #[arg(long)]
        reason: Option<String>,
        /// Keep it quiet until then, however it changes: a date or time in UTC, or a span such as 30d
        #[arg(long, value_parser = units::parse_time, value_name = "TIME")]
        until: Option<DateTime<Utc>>,
    },
    /// Put a dismissed recommendation back in the feed
    Reopen {
        #[arg(value_parser = parse_id)]
        id: i64,
    },
    /// Say whether tables are whole: every file there, once, and as described
    Check(CheckArgs),
    /// Work out exactly what maintenance would change, and change nothing
    Plan(PlanArgs),
    /// Plan maintenance, ask, carry it out and scan again
    Apply(ApplyArgs),
    /// Drop a plan that has not been confirmed, so that it cannot be applied
    Discard {
        #[arg(value_name = "PLAN", value_parser = parse_id)]
        id: i64,
    },
    /// List the files that plans have moved to the trash
    Trash { target: Option<String> },
    /// Put back the files that a plan moved to the trash, after asking
    Restore(super::undo::RestoreArgs),
    /// Undo a rewrite that is still the table's head, after asking
    Rollback(super::undo::RollbackArgs),
    /// List and remove the folders that dropped tables have left behind
    #[command(subcommand)]
    Abandoned(super::abandoned::AbandonedCommand),
    /// Show the schedule, the queue and the workers
    Status,
    /// Hold all work on a target, or on everything
    Pause { target: Option<String> },
    /// Lift the pauses on a target and under it, or on everything
    Resume {
        target: Option<String>,
        /// Lift only the target's own pause, and keep those under it
        #[arg(long)]
        only: bool,
    },
    /// Add, edit, list and remove catalogs
    #[command(subcommand)]
    Catalog(CatalogCommand),
    /// Show and change thresholds and the schedule
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Give the groups of an identity provider their roles in the dashboard
    #[command(subcommand)]
    Access(AccessCommand),
    /// List who changed what, latest first
    Audit(AuditArgs),
    /// Export catalogs, policy and grants as a file, or apply such a file
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Take jobs from the queue and fire the schedule
    Worker(WorkerArgs),
    /// Serve the dashboard
    Ui(UiArgs),
    /// Install or upgrade icepatrol's schemas in the database
    Migrate,
    /// Reach or stop the private Postgres
    #[command(subcommand)]
    Db(DbCommand),
    /// Print a completion script for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args, Default)]
pub struct ScanArgs {
    /// A folder or URL to register, or a target; everything if left out
    #[arg(value_name = "SOURCE | TARGET")]
    pub source_or_target: Option<String>,
    /// The catalog's name, for a new source
    #[arg(long, value_name = "CATALOG", requires = "source_or_target")]
    pub name: Option<String>,
    /// A catalog option, with PyIceberg's keys
    #[arg(short, long = "option", value_name = "KEY=VALUE", requires = "source_or_target")]
    pub options: Vec<String>,
    /// Also look for orphans, even if no deep scan is due
    #[arg(long, conflicts_with = "quick")]
    pub deep: bool,
    /// Read current metadata only, even if a deep scan is due
    #[arg(long)]
    pub quick: bool,
    /// Exit with 3 if a table scores under this or cannot be read
    #[arg(long, value_name = "SCORE", value_parser = value_parser!(u8).range(0..=100))]
    pub fail_under: Option<u8>,
    #[command(flatten)]
    pub resources: Resources,
}

#[derive(Args)]
pub struct PlanArgs {
    pub target: String,
    /// A kind of recommendation, such as expire_snapshots; each open one if left out
    pub kind: Option<String>,
    /// For repair_table, what to do where rows are gone: least_loss, drop_files, roll_back or none
    #[arg(long)]
    pub remedy: Option<String>,
    #[command(flatten)]
    pub resources: Resources,
    #[command(flatten)]
    pub rewrite: RewriteFlags,
    #[command(flatten)]
    pub lance: LanceFlags,
}

#[derive(Args)]
pub struct ApplyArgs {
    #[arg(required_unless_present = "plan")]
    pub target: Option<String>,
    /// A kind of recommendation, such as expire_snapshots; each open one, in a safe order, if left out
    pub kind: Option<String>,
    /// Apply a stored plan
    #[arg(long, value_name = "ID", value_parser = parse_id, conflicts_with_all = ["target", "RewriteFlags", "LanceFlags"])]
    pub plan: Option<i64>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Allow a plan that removes over half of the bytes under a table's location, or a repair that loses rows. It
    /// overrides no refusal
    #[arg(long)]
    pub force: bool,
    /// For repair_table, what to do where rows are gone: least_loss, drop_files, roll_back or none
    #[arg(long, conflicts_with = "plan")]
    pub remedy: Option<String>,
    #[command(flatten)]
    pub resources: Resources,
    #[command(flatten)]
    pub rewrite: RewriteFlags,
    #[command(flatten)]
    pub lance: LanceFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Rewrites of Iceberg data files")]
pub struct RewriteFlags {
    /// Rewrite only these partitions, such as "day >= '2024-01-31' and region = 'eu'", and do no other maintenance
    #[arg(long = "where", value_name = "FILTER", conflicts_with = "remedy")]
    partition_filter: Option<String>,
    /// Also split the files of over 180% of target_file_bytes
    #[arg(long, conflicts_with = "remedy")]
    split_large_files: bool,
    /// Also move the files of older partition specs to the current one
    #[arg(long, conflicts_with = "remedy")]
    move_old_specs: bool,
}

impl From<RewriteFlags> for RewriteOptions {
    fn from(RewriteFlags { partition_filter, split_large_files, move_old_specs }: RewriteFlags) -> RewriteOptions {
        RewriteOptions { partition_filter, split_large_files, move_old_specs }
    }
}

/// Lance settings for one run. They stay text, so that the database parses them as it parses the settings.
#[derive(Args, serde::Serialize)]
#[command(next_help_heading = "Lance settings, for this run only")]
pub struct LanceFlags {
    /// A compaction that gains little waits until it has this many fragments; 0 never waits
    #[arg(long, value_name = "FRAGMENTS")]
    compaction_fragment_cap: Option<String>,
    /// How long versions are kept, such as 3d or 12h; at least an hour
    #[arg(long, value_name = "TIME")]
    cleanup_older_than: Option<String>,
    /// Remove versions only once a multiple of this has been reached since the last time
    #[arg(long, value_name = "VERSIONS")]
    cleanup_interval: Option<String>,
    /// Fold a BTree or bitmap index once it leaves out this many rows; 0 folds any
    #[arg(long, value_name = "ROWS")]
    scalar_fold_row_threshold: Option<String>,
    /// Fold a full-text or vector index once it leaves out this many rows; 0 folds any
    #[arg(long, value_name = "ROWS")]
    index_fold_row_threshold: Option<String>,
}

#[derive(Args, Clone, Default)]
pub struct Resources {
    /// How many jobs run at a time; the memory limit may allow fewer large ones [default: 128]
    #[arg(long, env = "ICEPATROL_CONCURRENCY", value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub concurrency: Option<u16>,
    /// The memory that those jobs share before they spill to disk [default: 512MB]
    #[arg(long, env = "ICEPATROL_MEMORY_LIMIT", value_name = "SIZE", value_parser = parse_memory)]
    pub memory_limit: Option<u64>,
    /// Where they spill [default: the temporary folder]
    #[arg(long, env = "ICEPATROL_SPILL_DIR", value_name = "FOLDER")]
    pub spill_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct WorkerArgs {
    #[command(flatten)]
    pub resources: Resources,
    /// Exit when nothing is due
    #[arg(long)]
    pub drain: bool,
    /// Serve /healthz, /readyz and /metrics here, such as 0.0.0.0:9464
    #[arg(long, env = "ICEPATROL_LISTEN", value_name = "ADDR", value_parser = parse_address)]
    pub listen: Option<SocketAddr>,
    /// Migrate the database first
    #[arg(long)]
    pub migrate: bool,
    /// Take jobs that change tables
    #[arg(long, env = "ICEPATROL_ALLOW_APPLY", value_parser = BoolishValueParser::new())]
    pub allow_apply: bool,
    /// Whether to fire the schedule; jobs are taken either way
    #[arg(long, env = "ICEPATROL_SCANNER_ENABLED", value_name = "BOOL", default_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub scanner_enabled: bool,
    /// A direct database URL to LISTEN on, behind a pooler; or `off`, to poll only
    #[arg(long, env = "ICEPATROL_NOTIFY_URL", hide_env_values = true, value_name = "URL")]
    pub notify_url: Option<String>,
    /// How long a silent worker keeps its jobs [default: 30s]
    #[arg(long, env = "ICEPATROL_LEASE", value_name = "TIME", value_parser = parse_lease)]
    pub lease: Option<Duration>,
    /// How often an idle worker looks at the queue [default: 1s]
    #[arg(long, env = "ICEPATROL_POLL", value_name = "TIME", value_parser = units::parse_duration)]
    pub poll: Option<Duration>,
}

#[derive(Subcommand)]
pub enum CatalogCommand {
    /// Check a catalog step by step, and register it
    Add {
        name: String,
        /// A folder; a file, s3, gs or abfss URL; a REST catalog's http(s) URL; thrift://HOST:9083 for Hive; sqlite:///, postgres:// or glue://REGION
        source: String,
        /// The group of catalogs that it joins
        #[arg(long, default_value = "default")]
        workspace: String,
        /// A catalog option, with PyIceberg's keys
        #[arg(short, long = "option", value_name = "KEY=VALUE")]
        options: Vec<String>,
        /// Register it unchecked, as when only the workers can reach it
        #[arg(long)]
        no_check: bool,
    },
    /// Check and change a catalog's source, workspace or options. Its tables keep their history and settings
    Edit(CatalogEdit),
    /// List the catalogs
    List,
    /// Forget a catalog and its history. No file is touched
    Remove { name: String },
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct CatalogEdit {
    pub name: String,
    /// Where its tables are now found. This ends its unapplied plans
    #[arg(long, group = "change")]
    pub source: Option<String>,
    /// The group of catalogs that it moves to
    #[arg(long, group = "change")]
    pub workspace: Option<String>,
    /// An option to add or change; the others stay
    #[arg(short, long = "option", value_name = "KEY=VALUE", group = "change")]
    pub options: Vec<String>,
    /// An option to remove
    #[arg(long, value_name = "KEY", group = "change")]
    pub unset: Vec<String>,
    /// Save it unchecked, as when only the workers can reach it
    #[arg(long)]
    pub no_check: bool,
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Every setting in force, and where it comes from
    Show(PolicyTarget),
    /// Change a setting: 512MB, 30%, 36h, streaming
    Set {
        setting: String,
        #[arg(required = true, allow_negative_numbers = true)]
        value: Vec<String>,
        #[command(flatten)]
        on: PolicyTarget,
    },
    /// Let a setting be inherited again
    Reset {
        setting: String,
        #[command(flatten)]
        on: PolicyTarget,
    },
}

#[derive(Args)]
pub struct PolicyTarget {
    /// A catalog, namespace or table; the whole deployment if left out
    #[arg(long)]
    pub target: Option<String>,
}

#[derive(Subcommand)]
pub enum DbCommand {
    /// Print the database's URL, starting the private server if need be
    Url,
    /// Stop the private server
    Stop,
}

pub fn parse_id(text: &str) -> Result<i64, String> {
    text.trim().trim_start_matches('#').parse().map_err(|_| "expected a number, as the reports show it".to_owned())
}

fn parse_memory(text: &str) -> Result<u64, String> {
    Some(units::parse_bytes(text)?)
        .filter(|bytes| *bytes >= 128 << 20)
        .ok_or_else(|| "it must be at least 128MB".to_owned())
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    let seconds = 1..=3600;
    Some(units::parse_duration(text)?)
        .filter(|time| seconds.contains(&time.as_secs()))
        .ok_or_else(|| "it must be from 1s to 1h".to_owned())
}

/// Parses `HOST:PORT`. A bare port is on loopback, and `:PORT` on every interface.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim().trim_start_matches("http://").trim_end_matches('/');
    let full = match text.rfind(':') {
        None => format!("127.0.0.1:{text}"),
        Some(0) => format!("0.0.0.0{text}"),
        Some(_) => text.to_owned(),
    };
    let found = full.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "expected an address such as 127.0.0.1:8080".to_owned())
}
