//! Small repositories that are held in memory.

mod hostile;
mod names;
mod plans;
mod skips;

use crate::{Catalogue, Job, Outputs, Query, Repository, is_workflow};

const CI: &str = ".github/workflows/ci.yml";

struct Memory<'a>(&'a [(&'a str, &'a str)]);

impl Repository for Memory<'_> {
    fn workflows(&self) -> Vec<String> {
        let paths = self.0.iter().map(|(path, _)| path.to_string());
        paths.filter(|path| is_workflow(path)).collect()
    }

    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        let file = self.0.iter().find(|(own, _)| *own == path);
        Ok(file.ok_or("it does not exist")?.1.into())
    }
}

fn catalogue(files: &[(&str, &str)]) -> Catalogue {
    Catalogue::read(&Memory(files), &Query::default())
}

/// A workflow for pushes that has these jobs, in flow style.
fn workflow(jobs: &str) -> String {
    format!("{{name: CI, on: push, jobs: {{{jobs}}}}}")
}

#[track_caller]
fn find(jobs: &str, name: &str) -> Job {
    let catalogue = catalogue(&[(CI, &workflow(jobs))]);
    catalogue.find(name).unwrap().clone()
}
