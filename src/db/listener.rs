//! Hears NOTIFY, and proves by a ping that it still does. Polling covers whatever is missed.

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use sqlx::postgres::{PgConnectOptions, PgListener};
use tokio::time::{Instant, timeout, timeout_at};

use super::Db;

pub enum Heard {
    /// Jobs may be waiting.
    Wake,
    /// A bare `NOTIFY icepatrol_scan`, with its payload.
    Scan(String),
}

pub struct Listener {
    options: PgConnectOptions,
    sender: Db,
    ping_every: Duration,
}

impl Listener {
    /// `direct_url` bypasses a pooler, through which LISTEN does not work.
    pub fn new(db: &Db, direct_url: Option<&str>, ping_every: Duration) -> Result<Listener> {
        let options = direct_url.map_or_else(|| Ok((*db.pool.connect_options()).clone()), super::connect_options)?;
        Ok(Listener { options: options.application_name("icepatrol listener"), sender: db.clone(), ping_every })
    }

    /// Never returns.
    pub async fn run(&self, hear: impl Fn(Heard)) {
        let mut deaf_rounds = 0;
        loop {
            let mut heard_ping = false;
            let Err(error) = self.listen(&hear, &mut heard_ping).await;
            deaf_rounds = if heard_ping { 0 } else { deaf_rounds + 1 };
            match deaf_rounds {
                0 => tracing::warn!("listening for NOTIFY was cut off, and will start again: {error:#}"),
                2 => tracing::warn!(
                    "NOTIFY is not heard ({error:#}), so the queue is polled. Behind PgBouncer, set --notify-url"
                ),
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis(250) * 2u32.pow(deaf_rounds.min(7))).await;
        }
    }

    async fn listen(&self, hear: &impl Fn(Heard), heard_ping: &mut bool) -> Result<std::convert::Infallible> {
        let pool = super::pool(self.options.clone(), 1);
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.eager_reconnect(false);
        let patience = self.ping_every.max(Duration::from_secs(2));
        timeout(patience, listener.listen_all(["icepatrol_wake", "icepatrol_scan", "icepatrol_ping"])).await??;
        hear(Heard::Wake); // Catch up on what was queued while nobody listened.

        let (mut deadline, mut pinged) = (Instant::now(), false);
        loop {
            // try_recv keeps a partly read message in its buffer, so a timeout loses nothing.
            match timeout_at(deadline, listener.try_recv()).await {
                Ok(Ok(Some(notification))) => {
                    match notification.channel() {
                        "icepatrol_scan" => hear(Heard::Scan(notification.payload().to_owned())),
                        "icepatrol_wake" => hear(Heard::Wake),
                        _ => *heard_ping = true,
                    }
                    (deadline, pinged) = (Instant::now() + self.ping_every, false);
                }
                Ok(Ok(None)) => bail!("the connection was closed"),
                Ok(Err(error)) => return Err(error.into()),
                Err(_) if pinged => bail!("a ping went unheard"),
                Err(_) => {
                    self.sender.call("pg_notify($1, '')", &[json!("icepatrol_ping")]).await?;
                    (deadline, pinged) = (Instant::now() + patience, true);
                }
            }
        }
    }
}
