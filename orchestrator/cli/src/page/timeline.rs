//! When each VM of a heal lived.

use super::seconds;
use healhost_ledger::{Record, VmRecord};
use jiff::Timestamp;
use maud::{Markup, html};

pub fn timeline(record: &Record) -> Markup {
    let time = |text: &Option<String>| {
        let parsed = text.as_ref()?.parse::<Timestamp>().ok()?;
        Some(parsed.as_millisecond())
    };
    // A VM has no end while it runs, or if healhost was killed.
    let life = |vm: &VmRecord| {
        let start = time(&vm.started_at)?;
        Some((start, time(&vm.ended_at).unwrap_or(start + vm.ready_ms)))
    };
    let lives = || record.vms.iter().filter_map(life);
    let first = lives().map(|(start, _)| start).min().unwrap_or(0);
    let span = (lives().map(|(_, end)| end - first).max().unwrap_or(0)).max(1);
    let share = |milliseconds: i64| {
        let thousandths = (milliseconds * 1000 / span).clamp(0, 1000);
        format!("{}.{}%", thousandths / 10, thousandths % 10)
    };
    html! {
        h2 { "VMs" }
        @if record.vms.is_empty() { p { "None was started." } }
        table.timeline { @for vm in &record.vms {
            @let run = record.runs.iter().find(|run| run.vm == vm.id);
            @let colour = run.map_or("other", |run| if run.green { "green" } else { "red" });
            tr {
                th scope="row" { (vm.role) }
                td.aside { (vm.id) " · " (vm.vmm) " " (vm.start) " in " (vm.ready_ms) " ms" }
                @if let Some((start, end)) = life(vm) {
                    td.track {
                        div class={ "bar " (colour) }
                            style={ "margin-left:" (share(start - first)) ";width:" (share(end - start)) } {}
                    }
                    td.aside { (seconds(end - start)) }
                }
            }
        } }
    }
}
