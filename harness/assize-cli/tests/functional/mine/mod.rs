//! Defect mining, through the binary, against servers that the tests start.

mod baseline;
mod budget;
mod causes;
mod cleaning;
mod contracts;
mod false_alarms;
mod hidden_failures;
mod intel;
mod linking;
mod models;
mod ownership;
mod planted;
mod profiles;
mod queued;
mod real_servers;
mod real_systems;
mod resuming;
mod safety;
mod shop;
mod stand_in;
mod surveying;
mod verdicts;

use std::fs;
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Value, json};

use self::shop::{Fault, Shop};
use self::stand_in::{reply, stand_in};
use crate::support::{Outcome, Project, Server, signal};

/// A project in which to mine. Its GitHub is a stand-in that knows no repository.
struct Mine(Project);

impl Deref for Mine {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

fn read_json(path: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display())))
        .unwrap()
}

fn serve(shop: Shop) -> (Server, Arc<Mutex<Shop>>) {
    let shop = Arc::new(Mutex::new(shop));
    let served = shop.clone();
    (stand_in(move |request| served.lock().unwrap().answer(request)), shop)
}

fn shop_with(faults: &[Fault]) -> Server {
    serve(Shop::with(faults)).0
}

/// Holds a stand-in at one request, until the command that waits for the answer has been stopped.
struct Pause(Option<(mpsc::Sender<()>, mpsc::Receiver<()>)>);
struct Stopper(mpsc::Receiver<()>, mpsc::Sender<()>);

fn pause() -> (Pause, Stopper) {
    let ((reached, waits), (releases, released)) = (mpsc::channel(), mpsc::channel());
    (Pause(Some((reached, released))), Stopper(waits, releases))
}

impl Pause {
    /// Whether this was the time.
    fn once(&mut self) -> bool {
        let Some((reached, released)) = self.0.take() else { return false };
        reached.send(()).unwrap();
        released.recv().unwrap();
        true
    }
}

impl Stopper {
    /// Sends a signal once the pause is reached, and gives the exit status.
    fn stop(self, mine: &Mine, line: &str, name: &str) -> Option<i32> {
        let mut command = mine.command(&line.split_whitespace().collect::<Vec<_>>());
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        self.0.recv_timeout(std::time::Duration::from_secs(120)).expect("the pause is reached");
        signal(child.id(), name);
        let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(name == "KILL" || said.any(|line| line.unwrap().contains("interrupted")));
        self.1.send(()).unwrap();
        child.wait().unwrap().code()
    }
}

/// An operation that takes an object with these properties.
fn taking(properties: &str) -> String {
    let schema = format!("{{type: object, properties: {{{properties}}}}}");
    format!("{{requestBody: {{required: true, content: {{application/json: {{schema: {schema}}}}}}}}}")
}

/// An operation that takes an object with one required property.
fn requiring(name: &str, schema: &str) -> String {
    taking(&format!("{name}: {schema}")).replacen("type: object,", &format!("type: object, required: [{name}],"), 1)
}

/// A server that gives `handler` each body that is an object, and refuses any other.
fn checking(handler: impl Fn(&Value) -> (u16, Value) + Send + 'static) -> Server {
    stand_in(move |request| {
        let body = serde_json::from_str(&request.body).ok().filter(Value::is_object);
        let (status, answer) = body.map_or((400, json!({"error": "the body must be an object"})), |it| handler(&it));
        Some(reply(status, answer))
    })
}

/// A spec with just the shop's tasks, and no limits on them.
const TASKS: &str = "{openapi: 3.1.0, servers: [{url: /v1}], paths: {
    /tasks: {post: {requestBody: {content: {application/json: {schema: {type: object, required: [title]}}}}}},
    '/tasks/{id}': {get: {}, delete: {}}}}";

impl Mine {
    fn new() -> Self {
        let github = stand_in(|_| Some(reply(404, json!({"message": "Not Found"}))));
        Self(Project::empty().file("shop.yaml", shop::SPEC)).with("EVAL_RUN_DESTRUCTIVE", 1).with_github(&github)
    }

    fn with(self, name: &str, value: impl ToString) -> Self {
        Self(self.0.env(name, value))
    }

    fn with_github(self, github: &Server) -> Self {
        self.with("EVAL_MINE__GITHUB_API", &github.url)
    }

    /// `line` is split at spaces.
    fn run(&self, line: &str) -> Outcome {
        self.assize(&line.split_whitespace().collect::<Vec<_>>())
    }

    fn mine_shop(&self, server: &Server, flags: &str) -> Outcome {
        self.run(&format!("mine shop 1 --url {} --openapi shop.yaml {flags}", server.url))
    }

    /// Mines one round of the API with these `paths`.
    fn mine_paths(&self, server: &Server, paths: &str) -> Outcome {
        self.write("shop.yaml", format!("{{openapi: 3.1.0, paths: {{{paths}}}}}"));
        self.mine_shop(server, "--max-rounds 1")
    }

    fn resume(&self) -> Outcome {
        self.run(&format!("resume {}", self.last_run().file_name().unwrap().display()))
    }

    /// The folders of all runs, oldest first.
    fn runs(&self) -> Vec<PathBuf> {
        let below = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        let all = below(self.path("results/mine")).flat_map(below).flat_map(below);
        let mut runs: Vec<PathBuf> = all.filter(|folder| folder.join("pipeline_state.json").exists()).collect();
        runs.sort();
        runs
    }

    fn last_run(&self) -> PathBuf {
        self.runs().pop().unwrap()
    }

    fn result(&self, name: &str) -> Value {
        read_json(&self.last_run().join(name))
    }

    fn defects(&self) -> Vec<Value> {
        self.result("defects.json")["defects"].as_array().unwrap().clone()
    }

    /// The items of a note in the report, or `null`.
    fn note(&self, about: &str) -> String {
        let listed = self.result("defects.json");
        let note = listed["notes"].as_array().unwrap().iter().find(|note| note["about"] == about);
        note.unwrap_or(&Value::Null)["items"].to_string()
    }

    /// Each defect as `TYPE METHOD PATH`, sorted.
    fn found(&self) -> Vec<String> {
        let line =
            |defect: &Value| format!("{} {} {}", defect["type"], defect["method"], defect["path"]).replace('"', "");
        let mut found: Vec<String> = self.defects().iter().map(line).collect();
        found.sort();
        found
    }

    /// Copies the last run's reproductions into `cases/`, runs them, and gives each one's status.
    fn run_reproductions(&self) -> Vec<String> {
        for defect in self.defects() {
            let case = fs::read(self.last_run().join(defect["case"].as_str().unwrap())).unwrap();
            self.write(&format!("cases/mined/{}.yaml", defect["id"].as_str().unwrap()), case);
        }
        self.run("run").records.iter().map(|record| record["status"].as_str().unwrap().to_owned()).collect()
    }

    /// Gives the script's exit status.
    fn run_script(&self, defect: &Value, url: &str) -> Option<i32> {
        let output = Command::new(self.last_run().join(defect["script"].as_str().unwrap())).arg(url).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert_eq!(said.contains("REPRODUCED"), output.status.code() == Some(1), "{said}");
        output.status.code()
    }
}
