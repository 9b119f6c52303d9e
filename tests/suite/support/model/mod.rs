//! A model that follows a script, served on loopback to a real host.

mod claude;
mod request;
mod steps;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

pub use request::Request;
pub use steps::*;

use super::{Value, json};

/// Input, of which cached, and output.
const USAGE: [u64; 3] = [1_000, 400, 50];
pub const TOKENS_PER_RESPONSE: u64 = 650;

type Response = tiny_http::Response<std::io::Cursor<Vec<u8>>>;

fn header(http: &tiny_http::Request, name: &'static str) -> Option<String> {
    http.headers()
        .iter()
        .find(|header| header.field.equiv(name))
        .map(|header| header.value.to_string())
}

fn event_stream(events: &[Value]) -> Response {
    let frame = |event: &Value| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap()
        )
    };
    let kind: tiny_http::Header = "Content-Type: text/event-stream".parse().unwrap();
    tiny_http::Response::from_data(String::from_iter(events.iter().map(frame))).with_header(kind)
}

fn quota_headers(used_percent: u32, resets_at: u64) -> [tiny_http::Header; 3] {
    [
        format!("x-codex-primary-used-percent: {used_percent}"),
        "x-codex-primary-window-minutes: 300".into(),
        format!("x-codex-primary-reset-at: {resets_at}"),
    ]
    .map(|header| header.parse().unwrap())
}

fn usage_limit(resets_at: u64) -> Response {
    let error =
        json!({ "type": "usage_limit_reached", "plan_type": "pro", "resets_at": resets_at });
    let refusal = Response::from_data(json!({ "error": error }).to_string()).with_status_code(429);
    quota_headers(100, resets_at)
        .into_iter()
        .fold(refusal, Response::with_header)
}

#[derive(Default)]
struct State {
    steps: BTreeMap<String, VecDeque<Step>>,
    /// By agent path. Codex gives V1 children none, so they are numbered.
    requests: BTreeMap<String, Vec<Request>>,
    names: BTreeMap<String, String>,
    /// A root thread whose first request holds the text goes by the path beside it.
    aliases: Vec<(String, String)>,
    responses: u64,
    /// Sent with every response.
    headers: Vec<tiny_http::Header>,
    quota: Value,
    claudes_projects: std::path::PathBuf,
}

#[derive(Clone)]
pub struct Model {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Model {
    pub fn serve() -> Self {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let model = Self {
            port: server.server_addr().to_ip().unwrap().port(),
            state: Arc::default(),
        };
        let serving = model.clone();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let model = serving.clone();
                std::thread::spawn(move || model.answer(request));
            }
        });
        model
    }

    /// A thread that runs out of steps says "done" and its path.
    pub fn script(&self, path: &str, steps: impl IntoIterator<Item = Step>) {
        self.state
            .lock()
            .unwrap()
            .steps
            .entry(path.into())
            .or_default()
            .extend(steps);
    }

    /// Scripts the root threads whose first request holds `text`, under the path `/<text>`.
    pub fn script_on(&self, text: &str, steps: impl IntoIterator<Item = Step>) {
        self.state
            .lock()
            .unwrap()
            .aliases
            .push((text.into(), format!("/{text}")));
        self.script(&format!("/{text}"), steps);
    }

    /// From now on, responses say that this much of the five-hour quota is used, until this Unix time.
    pub fn report_quota(&self, used_percent: u32, resets_at: u64) {
        self.state.lock().unwrap().headers = quota_headers(used_percent, resets_at).into();
    }

    /// From now on, responses have just these headers.
    pub fn send_headers(&self, headers: &[String]) {
        self.state.lock().unwrap().headers = headers.iter().map(|it| it.parse().unwrap()).collect();
    }

    /// What a logged-in Codex is told when it asks for the quota.
    pub fn answer_quota(&self, used_percent: u32, resets_at: u64) {
        let window = json!({ "used_percent": used_percent, "limit_window_seconds": 18_000, "reset_after_seconds": resets_at - super::unix_time(), "reset_at": resets_at });
        self.state.lock().unwrap().quota = json!({ "plan_type": "pro", "rate_limit": { "allowed": true, "limit_reached": false, "primary_window": window } });
    }

    pub fn threads(&self) -> Vec<String> {
        self.state
            .lock()
            .unwrap()
            .requests
            .keys()
            .cloned()
            .collect()
    }

    #[track_caller]
    pub fn requests(&self, path: &str) -> Vec<Request> {
        let requests = self.state.lock().unwrap().requests.get(path).cloned();
        requests.unwrap_or_else(|| panic!("{path} never ran; only {:?} did", self.threads()))
    }

    #[track_caller]
    pub fn last(&self, path: &str) -> Request {
        self.requests(path).pop().unwrap()
    }

    pub fn tokens(&self, path: &str) -> u64 {
        self.requests(path)
            .iter()
            .map(|request| request.tokens)
            .sum()
    }

    /// The requests of all threads so far.
    pub fn request_count(&self) -> usize {
        self.state
            .lock()
            .unwrap()
            .requests
            .values()
            .map(Vec::len)
            .sum()
    }

    pub fn all_tokens(&self) -> u64 {
        self.threads().iter().map(|path| self.tokens(path)).sum()
    }

    /// Drops the steps that are left, and what was asked so far.
    pub fn reset(&self) {
        let mut state = self.state.lock().unwrap();
        state.steps.clear();
        state.requests.clear();
    }

    fn answer(&self, mut http: tiny_http::Request) {
        if http.url().ends_with("/wham/usage") {
            let quota = self.state.lock().unwrap().quota.to_string();
            return drop(http.respond(tiny_http::Response::from_data(quota)));
        }
        if http.url().split('?').next() == Some("/v1/messages") {
            return self.answer_claude(http);
        }
        if !http.url().ends_with("/responses") {
            return drop(http.respond(tiny_http::Response::empty(404)));
        }
        let Ok(body) = serde_json::from_reader::<_, Value>(http.as_reader()) else {
            return;
        };
        let meta: Value =
            serde_json::from_str(&header(&http, "x-codex-turn-metadata").unwrap()).unwrap();
        let request = Request {
            thread: meta["thread_id"].as_str().unwrap().into(),
            body,
            tokens: 0,
        };
        // The terminal UI asks for a title on a thread of its own, which is no part of any script.
        if meta["thread_source"] == "thread_title" {
            return drop(http.respond(tiny_http::Response::empty(400)));
        }
        let (path, place, number) = self.admit(&meta, &request);
        let (item, [input, cached, output]) = match meta["request_kind"].as_str() {
            None | Some("turn") => self.next_move(&path, &request),
            _ => (Ok(message("A summary")), USAGE),
        };
        let mut item = match item {
            Ok(item) => item,
            Err(refusal) => return drop(http.respond(refusal)),
        };
        self.count(&path, place, [input, cached, output]);
        item.as_object_mut().unwrap().remove(CLAUDES);
        let key = if item["type"] == "message" {
            "id"
        } else {
            "call_id"
        };
        item[key] = format!("item_{number}").into();
        let usage = json!({
            "input_tokens": input, "input_tokens_details": { "cached_tokens": cached }, "output_tokens": output,
            "output_tokens_details": { "reasoning_tokens": 0 }, "total_tokens": input + output,
        });
        let events = [
            json!({ "type": "response.created", "response": { "id": format!("r{number}") } }),
            json!({ "type": "response.output_item.done", "item": item }),
            json!({ "type": "response.completed", "response": { "id": format!("r{number}"), "usage": usage } }),
        ];
        let mut response = event_stream(&events);
        self.state
            .lock()
            .unwrap()
            .headers
            .iter()
            .for_each(|header| response.add_header(header.clone()));
        _ = http.respond(response);
    }

    fn count(&self, path: &str, place: usize, [input, cached, output]: [u64; 3]) {
        let mut state = self.state.lock().unwrap();
        if let Some(request) = state
            .requests
            .get_mut(path)
            .and_then(|all| all.get_mut(place))
        {
            request.tokens = input - cached + output;
        }
    }

    fn admit(&self, meta: &Value, request: &Request) -> (String, usize, u64) {
        let mut state = self.state.lock().unwrap();
        let path = match (
            meta["agent_name"].as_str().filter(|&name| name != "/root"),
            meta["parent_thread_id"].as_str(),
        ) {
            (Some(path), _) => path.into(),
            (None, None) => {
                let alias = state
                    .aliases
                    .iter()
                    .find(|(text, _)| request.shown().contains(text));
                alias.map_or("/root".into(), |(_, path)| path.clone())
            }
            (None, Some(_)) => {
                format!(
                    "/v1/{}",
                    state
                        .names
                        .values()
                        .filter(|name| name.starts_with("/v1/"))
                        .count()
                        + 1
                )
            }
        };
        let path = state
            .names
            .entry(request.thread.clone())
            .or_insert(path)
            .clone();
        state.responses += 1;
        let requests = state.requests.entry(path.clone()).or_default();
        requests.push(request.clone());
        (path, requests.len() - 1, state.responses)
    }

    fn next_move(&self, path: &str, request: &Request) -> (Result<Value, Response>, [u64; 3]) {
        loop {
            let step = self
                .state
                .lock()
                .unwrap()
                .steps
                .get_mut(path)
                .and_then(VecDeque::pop_front);
            let Some(mut step) = step else {
                return (Ok(message(&format!("done {path}."))), USAGE);
            };
            let usage = step.usage;
            match (step.play)(request) {
                Move::Pass => {}
                Move::Fail => return (Err(Response::from_data([]).with_status_code(400)), usage),
                Move::UsageLimit(resets_at) => return (Err(usage_limit(resets_at)), usage),
                Move::TooMany(kind) => {
                    return (
                        Err(Response::from_data(
                            json!({ "error": { "type": kind, "code": kind } }).to_string(),
                        )
                        .with_status_code(429)),
                        usage,
                    );
                }
                Move::Respond(item) => return (Ok(item), usage),
                Move::Repeat(item) => {
                    self.state
                        .lock()
                        .unwrap()
                        .steps
                        .entry(path.into())
                        .or_default()
                        .push_front(step);
                    return (Ok(item), usage);
                }
            }
        }
    }
}
