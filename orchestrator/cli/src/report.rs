//! Results, for people.

use healhost_base::Shrunk;
use healhost_base::text::{harmless, one_line};
use healhost_domain::Outcome;
use healhost_git::command::short;
use healhost_ledger::Record;
use healhost_ledger::db::FixerHealth;
use healhost_sandbox::Manifest;

/// The ending of a heal that just ran.
pub fn summary(record: &Record) -> String {
    let mut lines = vec![headline(record)];
    lines.extend(
        record
            .plan
            .iter()
            .map(|step| format!("  {}", one_line(step, 800))),
    );
    let denied: Vec<_> = record.denied.iter().map(|denied| &*denied.to).collect();
    let denied = (!denied.is_empty()).then(|| one_line(&denied.join(" "), 200));
    let tokens = (record.tokens > 0).then(|| record.tokens.to_string());
    let fetches = (record.fetches > 0).then(|| record.fetches.to_string());
    let replay = record.replay.as_ref().map(|replay| {
        let layer = if replay.rebuilt_layer {
            "the layer had to be rebuilt"
        } else {
            "the same layer was used"
        };
        match replay.changed.join(", ") {
            none if none.is_empty() => format!("of {}; {layer}", replay.of),
            changed => format!("of {}; {layer}; changed since: {changed}", replay.of),
        }
    });
    let evidence = record.evidence.iter();
    lines.extend(evidence.map(|clause| format!("  - {}", one_line(clause, 800))));
    for (name, value) in [
        ("id", &record.id),
        ("replay", &replay),
        ("fixer", &fixer(record)),
        ("tokens", &tokens),
        ("fetches", &fetches),
        ("tree", &record.tree),
        ("patch", &record.patch),
        ("proof", &record.proof),
        ("logs", &record.logs),
        ("denied", &denied),
    ] {
        lines.extend(value.iter().map(|value| field(name, value)));
    }
    lines.extend(record.pictures.iter().map(|path| field("see", path)));
    lines.join("\n") + "\n"
}

fn fixer(record: &Record) -> Option<String> {
    record.fixer.as_ref().map(|name| match record.confidence {
        Some(share) => format!("{name}, with a confidence of {share}"),
        None => name.clone(),
    })
}

/// All that the ledger holds of a heal.
pub fn details(record: &Record) -> String {
    let mut text = summary(record);
    for (name, value) in [
        ("repo", &record.repo),
        ("base", &record.base),
        ("check", &record.check),
    ] {
        text += &(field(name, value) + "\n");
    }
    let failure = record.class.iter().zip(&record.fingerprint);
    text.extend(failure.map(|(class, print)| field("failure", &format!("{class} {print}")) + "\n"));
    let vms = record.vms.iter().map(|vm| {
        let denied = record.denied.iter().filter(|denied| denied.vm == vm.id);
        let denied: Vec<_> = denied.map(|denied| &*denied.to).collect();
        let ready = format!("{} ms", vm.ready_ms);
        let denied = denied.join(" ");
        let vmm = match &vm.worker {
            Some(worker) => format!("{} on {worker}", vm.vmm),
            None => vm.vmm.clone(),
        };
        [&vm.id, &vm.role, &vmm, &vm.start, &ready, &denied].map(String::clone)
    });
    text += "\n";
    text += &table(["VM", "ROLE", "VMM", "START", "READY", "DENIED"], vms);
    if !record.runs.is_empty() {
        let runs = record.runs.iter().map(|run| {
            let tests = run.describe_tests().unwrap_or_default();
            [
                run.vm.clone(),
                run.describe_subject(),
                run.result.clone(),
                tests,
            ]
        });
        text += "\n";
        text += &table(["VM", "RUN", "RESULT", "TESTS"], runs);
    }
    let events = record.events.iter();
    let events = events.map(|event| [&event.at, event.name(), &event.detail].map(str::to_owned));
    text + "\n" + &table(["TIME", "EVENT", "DETAIL"], events)
}

pub fn heals(records: &[Record]) -> String {
    if records.is_empty() {
        return "no heals yet; try `healhost demo`\n".to_owned();
    }
    let rows = records.iter().map(|record| {
        let started = record.started_at.as_deref().and_then(|time| time.get(..19));
        [
            record.id.clone().unwrap_or_default(),
            format!("{}Z", started.unwrap_or_default()),
            record.outcome.map_or("running", Outcome::name).to_owned(),
            short(&record.base).to_owned(),
            record.repo.clone(),
            one_line(&record.check, 40),
        ]
    });
    table(["ID", "STARTED", "OUTCOME", "BASE", "REPO", "CHECK"], rows)
}

pub fn shrunk(shrunk: &Shrunk, is_dry_run: bool) -> String {
    let verb = if is_dry_run {
        "would remove"
    } else {
        "removed"
    };
    let lines = shrunk.removed.iter().map(|path| format!("{verb} {path}\n"));
    let [freed, kept, busy] =
        [shrunk.freed_bytes, shrunk.kept_bytes, shrunk.in_use_bytes].map(|bytes| bytes >> 20);
    lines.collect::<String>()
        + &format!("{verb} {freed} MiB, leaving {kept} MiB, of which {busy} MiB are in use\n")
}

pub fn fixers(fixers: &[FixerHealth]) -> String {
    if fixers.is_empty() {
        return "no fixer has broken down or met a rate limit since it last worked\n".to_owned();
    }
    let rows = fixers.iter().map(|health| {
        let rest = health.describe_rest();
        let state = rest.unwrap_or_else(|| format!("ready, after: {}", health.cause));
        [health.fixer.clone(), health.failures.to_string(), state]
    });
    table(["FIXER", "FAILURES", "STATE"], rows)
}

pub fn images(images: &[(String, healhost_base::Result<Manifest>)]) -> String {
    if images.is_empty() {
        return "no images yet; run `healhost image build`\n".to_owned();
    }
    let rows = images.iter().map(|(name, manifest)| match manifest {
        Ok(manifest) => {
            let seconds = i64::try_from(manifest.built_at).unwrap_or_default();
            let built = jiff::Timestamp::from_second(seconds).unwrap_or_default();
            let size = format!("{} MiB", manifest.bytes() >> 20);
            [
                name.clone(),
                built.to_string(),
                size,
                short(&manifest.digest()).to_owned(),
            ]
        }
        Err(why) => [
            name.clone(),
            "-".into(),
            "-".into(),
            format!("refused: {why}"),
        ],
    });
    table(["NAME", "BUILT", "SIZE", "DIGEST"], rows)
}

/// Millionths of a currency. There are none if the model has no prices.
pub fn money(millionths: u64) -> String {
    match millionths {
        0 => "-".to_owned(),
        _ => format!("{:.4}", millionths as f64 / 1e6),
    }
}

/// A patch, made safe for a terminal.
pub fn diff(patch: &[u8]) -> String {
    harmless(&String::from_utf8_lossy(patch))
}

fn headline(record: &Record) -> String {
    match (record.outcome, &record.reason) {
        (Some(outcome), Some(reason)) => format!("{}: {reason}", outcome.name()),
        _ => format!("running: {}", record.state),
    }
}

fn field(name: &str, value: &str) -> String {
    format!("  {name:8}{}", one_line(value, usize::MAX))
}

pub fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = rows.map(|row| row.map(|cell| one_line(&cell, 800)));
    let rows: Vec<_> = std::iter::once(titles.map(str::to_owned))
        .chain(rows)
        .collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
