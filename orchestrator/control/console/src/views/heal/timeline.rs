//! How far a heal has come, and when each of its VMs lived.

use crate::views::charts::bar;
use crate::views::parts::{duration, heal_href, href, table};
use healhost_domain::State;
use healhost_ledger::{Record, VmRecord};
use jiff::Timestamp;
use maud::{Markup, html};

pub fn steps(record: &Record) -> Markup {
    let entered = record.events.iter().filter(|event| event.kind == "state");
    let entered: Vec<_> = entered
        .filter_map(|it| Some((&*it.state, milliseconds(&it.at)?)))
        .collect();
    let now = Timestamp::now().as_millisecond();
    // A later attempt enters a step again.
    let time_in = |step: &str| {
        let ends = entered.iter().skip(1).map(|(_, at)| *at).chain([now]);
        let stays = entered
            .iter()
            .zip(ends)
            .filter(|((name, _), _)| *name == step);
        stays
            .map(|((_, start), end)| end - start)
            .reduce(|sum, more| sum + more)
    };
    let steps = State::RUNNING
        .into_iter()
        .filter(|it| *it != State::Admitted);
    html! {
        ol.steps aria-label="Steps" {
            @for step in steps.map(State::name) {
                @let time = time_in(step);
                li.reached[time.is_some()] aria-current=[(record.state == step).then_some("step")] {
                    b { (step) } span { (time.map_or("not reached".to_owned(), duration)) }
                }
            }
        }
    }
}

pub fn vms(record: &Record, has_links: bool) -> Markup {
    if record.vms.is_empty() {
        return html! { p.faint { "None has been started." } };
    }
    // A VM has no end while it runs, or if healhost was killed.
    let now = record
        .outcome
        .is_none()
        .then(|| Timestamp::now().as_millisecond());
    let life = |vm: &VmRecord| {
        let start = milliseconds(vm.started_at.as_ref()?)?;
        let end = vm.ended_at.as_deref().and_then(milliseconds).or(now);
        Some((start, end.unwrap_or(start + vm.ready_ms)))
    };
    let lives = || record.vms.iter().filter_map(life);
    let first = lives().map(|(start, _)| start).min().unwrap_or(0);
    let span = (lives().map(|(_, end)| end - first).max().unwrap_or(0)).max(1);
    let share = |time: i64| (time - first) as f64 / span as f64;
    let outputs = heal_href(record.id.as_deref().unwrap_or_default()) + "/output";
    let rows = html! {
        @for vm in &record.vms {
            @let run = record.runs.iter().find(|run| run.vm == vm.id);
            @let (tone, result) = match run.map(|run| (run.green, run.subject == "sabotage")) {
                Some((true, _)) => ("good", ", green"),
                Some((false, true)) => ("plain", ", red on purpose"),
                Some((false, false)) => ("bad", ", red"),
                None => ("live", ""),
            };
            tr {
                td.tight {
                    @if has_links { a href=(href(&outputs, [("vm", &*vm.id)])) title=(vm.id) { (vm.role) } }
                    @else { (vm.role) " " span.faint { (vm.id) } }
                    (result)
                }
                td.tight.faint {
                    (vm.vmm) " " (vm.start) " in " (duration(vm.ready_ms))
                    @if let Some(worker) = &vm.worker { " on " (worker) }
                }
                td.wide { @if let Some((start, end)) = life(vm) { (bar(tone, share(start), share(end))) } }
                td.tight.faint { @if let Some((start, end)) = life(vm) { (duration(end - start)) } }
            }
        }
    };
    table(&["VM", "Start", "Life", "Time"], rows)
}

fn milliseconds(time: &str) -> Option<i64> {
    time.parse().ok().map(Timestamp::as_millisecond)
}
