//! Forges for tests, on loopback: a GitHub test server that is held to GitHub's OpenAPI
//! description, a real Gitea, and a GitLab test server. A test plays the people and the CI through
//! [`Forge`], and so can be written once for all. Whatever fails here panics.
//!
//! ```no_run
//! use healhost_test_forges::{Forge, Job};
//! # let (work_tree, keys) = (std::path::Path::new("."), std::path::Path::new("."));
//!
//! let forge = Forge::github_with_app();
//! let repo = forge.create_repo(work_tree);
//! let head = forge.head(&repo, "main").unwrap();
//! forge.run(&repo, &head, "main", "push", &[Job::failed("test", "1 failed")]);
//! let config = forge.config(keys);
//! // Run healhost with `config`, then:
//! assert!(forge.pulls(&repo)[0].is_draft);
//! ```
#![forbid(unsafe_code)]

mod accounts;
mod ci;
mod conversation;
mod faults;
mod forge;
mod gitea;
mod github;
mod github_ci;
mod gitlab;
mod http;
mod job;
mod merge_requests;
mod people;
mod pulls;
mod runner;
mod server;
mod tools;

pub use faults::{Fault, GIT_PUSH, Hold, RepoFault};
pub use forge::Forge;
pub use github::GitHub;
pub use gitlab::GitLab;
pub use http::{Response, send};
pub use job::{Conclusion, Job, Report, Run, WORKFLOW_PATH, workflow};
pub use people::User;
pub use pulls::{Pull, PullState};
pub use server::{Origin, Request, TestServer};
pub use tools::workflow_run_examples;
