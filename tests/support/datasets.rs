//! A folder of Lance datasets that pylance writes and reads, known to icepatrol as the catalog `lake`.

use serde_json::Value;

use super::{Env, python};

pub struct Datasets {
    pub env: Env,
}

impl Datasets {
    /// Runs `code` as [`py`](Self::py) does, then scans.
    pub async fn new(code: &str) -> Datasets {
        let lake = Datasets { env: Env::new().await };
        lake.py(code).await;
        lake.scan().await;
        lake
    }

    /// The value of some Python that uses the helpers in `tests/fixtures/lance_datasets.py`.
    pub async fn py(&self, code: &str) -> Value {
        python("lance_datasets.py", &[&self.env.path("lake"), code]).await.parse().unwrap()
    }

    pub async fn scan(&self) {
        self.env.ok(&["scan", &self.env.path("lake"), "--name", "lake", "--deep"]).await;
    }

    pub async fn health(&self, name: &str) -> Value {
        self.env.health(&format!("lake.default.{name}")).await
    }
}

#[cfg(feature = "lance")]
impl Datasets {
    pub async fn advice(&self, name: &str, kind: &str) -> Option<Value> {
        self.env.advice(&format!("lake.default.{name}"), kind).await
    }

    pub async fn set(&self, name: &str, setting: &str, value: &str) {
        self.env.ok(&["policy", "set", setting, value, "--target", &format!("lake.default.{name}")]).await;
    }

    /// The plans of a command that must succeed: `plan` or `apply`, a dataset, and what follows it.
    pub async fn plans(&self, command: &str) -> Vec<Value> {
        let mut words: Vec<String> = command.split(' ').map(str::to_owned).collect();
        if !words[1].starts_with('-') {
            words[1].insert_str(0, "lake.default.");
        }
        let yes = (words[0] == "apply").then_some("--yes");
        let args: Vec<&str> = words.iter().map(String::as_str).chain(yes).chain(["--format", "json"]).collect();
        serde_json::from_str(&self.env.ok(&args).await).unwrap()
    }

    /// The same for a command that makes one plan: what it did, or else what it would do.
    pub async fn step(&self, command: &str) -> String {
        let plans = self.plans(command).await;
        assert_eq!(plans.len(), 1, "{plans:#?}");
        plans[0]["outcome"].as_str().or(plans[0]["summary"].as_str()).unwrap().to_owned()
    }
}
