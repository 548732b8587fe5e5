//! Budgets under load, with proxies in processes of their own that are killed.

use crate::rig::{Answer, Client, Setup, TestLedger, eventually};
use healhost_model_proxy::{Api, Dialect};
use healhost_scripted_model::{Reply, Request, Server, Usage};
use serde_json::json;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::thread;

const TEST: &str = "crash::promise_7_200_calls_with_cut_streams_and_a_kill_stay_within_the_budget";
const ORDERS: &str = "HEALHOST_TEST_PROXY";
const HEAL_TOKENS: u64 = 100_000;
const HOST_TOKENS: u64 = 150_000;

/// This test's own program, running a proxy. Dropping it is `kill -9`.
struct Process(Child);

impl Process {
    fn start(provider: &Server, ledger: &TestLedger, heal: &str) -> (Self, Client) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args([TEST, "--exact", "--nocapture"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        command.env(
            ORDERS,
            json!([provider.url(), ledger.root.path(), heal]).to_string(),
        );
        let mut process = Self(command.spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.as_mut().unwrap()).lines();
        let ready = lines.find_map(|line| Some(line.unwrap().split_once("ready ")?.1.to_owned()));
        let (address, token) = serde_json::from_str(&ready.unwrap()).unwrap();
        (
            process,
            Client {
                address,
                token,
                dialect: Dialect::Anthropic,
            },
        )
    }

    fn serve(orders: &str) {
        let [url, root, heal]: [String; 3] = serde_json::from_str(orders).unwrap();
        let mut setup = Setup::new(Api::Anthropic, &url);
        (setup.allowance.tokens, setup.budget.host_tokens) = (HEAL_TOKENS, HOST_TOKENS);
        setup.model.prompt_overhead = 0;
        let (_proxy, client) = setup.start(root.as_ref(), &heal);
        println!("ready {}", json!([client.address, client.token]));
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// A token for each byte of text, and all of the output cap.
fn bill(request: &Request) -> Usage {
    Usage {
        input: request.text().len() as u64,
        output: request.output_cap().unwrap(),
        ..Usage::default()
    }
}

/// Every call is written before any answer is read. Every seventh client hangs up early.
fn flood(client: &Client, heal: &str) -> thread::JoinHandle<usize> {
    let (client, request) = (
        client.clone(),
        json!({"stream": true, "system": heal.repeat(1500), "max_tokens": 500}),
    );
    thread::spawn(move || {
        let sockets: Vec<_> = (0..200)
            .flat_map(|_| client.begin(request.clone()))
            .collect();
        let answers = sockets
            .into_iter()
            .enumerate()
            .filter_map(|(index, mut socket)| match index % 7 {
                0 => socket.read(&mut [0]).ok().and(None),
                _ => Answer::read(socket).ok(),
            });
        answers
            .filter(|answer| answer.body.contains("budget_exhausted"))
            .count()
    })
}

#[test]
fn promise_7_200_calls_with_cut_streams_and_a_kill_stay_within_the_budget() {
    if let Ok(orders) = std::env::var(ORDERS) {
        return Process::serve(&orders);
    }
    let provider = Server::start(|request| {
        let reply = Reply::text("Hi").usage(bill(request));
        match request.index {
            20..24 => reply.hang_after(2),
            index if index % 3 == 0 => reply.cut_after(index % 4),
            _ => reply,
        }
    });
    let ledger = TestLedger::new();
    let (victim, client) = Process::start(&provider, &ledger, "a");
    let first = flood(&client, "a");
    eventually(|| provider.requests().len() >= 24);
    drop(victim);
    first.join().unwrap();
    assert!(ledger.states().contains("reserved") && ledger.tokens() >= provider.counted());

    // The heal goes on in a new process, while another heal competes for the host's ceiling.
    let proxies = ["a", "b"].map(|heal| (Process::start(&provider, &ledger, heal), heal));
    eventually(|| !ledger.states().contains("reserved"));
    let floods = proxies
        .each_ref()
        .map(|((_, client), heal)| flood(client, heal));
    assert!(
        floods
            .map(|flood| flood.join().unwrap())
            .iter()
            .all(|refused| *refused > 50)
    );
    for heal in ['a', 'b'] {
        let own = provider
            .requests()
            .into_iter()
            .filter(|request| request.text().starts_with(heal));
        assert!(own.map(|request| bill(&request).total()).sum::<u64>() <= HEAL_TOKENS);
    }
    let (counted, charged) = (provider.counted(), ledger.tokens());
    assert!(
        HOST_TOKENS / 2 < counted && counted <= charged && charged <= HOST_TOKENS,
        "{counted}, {charged}"
    );
}
