//! Decides whether a failure is surely not the code's.
//!
//! Blaming the environment wrongly ends a heal that could have worked, while the opposite mistake
//! costs one attempt. So every error in the step must be a fault of the environment, or follow one.

use super::class::Environment::{self, MissingSecret, Network, Permission, Quota, Runner};
use super::signal::Kind;
use super::table::Table;
use std::sync::LazyLock;

/// A fault explains a step's failure only if it is last mentioned this near the step's end.
const MAX_LINES_AFTER_FAULT: u64 = 30;

#[derive(Debug, Clone, Copy)]
enum Sign {
    /// The code may be at fault, or may have staged the fault.
    Doubt,
    Fault(Environment),
    /// What programs print after a fault, without naming a new one.
    Consequence,
}

const SIGNS: &[(Sign, &[&str])] = &[
    (
        Sign::Doubt,
        &[
            r"(?i:\bassert(?:\b|[a-z]|_eq|_ne)|\bexpect(?:ed|ing)?\b|\bwant\b|DID NOT RAISE|\bmock\.py|MagicMock|side_effect|mockRejected|\bsimulated\b)",
            r#"^(?:> +)?(?:raise|throw) .*["'].*(?i:resol|unreachable|not known|space left|rate limit|ENOTFOUND)"#,
            r"(?i:(?:refused|reset|timed out|HTTP.*Pool|error: [45]\d\d).*(?:localhost|127\.0\.0\.1|::1\b))",
            r"(?i:(?:localhost|127\.0\.0\.1|::1\b).*(?:refused|reset|time))",
        ],
    ),
    (
        Sign::Fault(Runner),
        &[
            r"runner has received a shutdown signal|lost communication with the server|was not acquired by Runner",
            r"(?i:no space left on device)|Cannot connect to the Docker daemon|not enough space on the disk",
        ],
    ),
    (
        Sign::Fault(Quota),
        &[
            r"(?i:API rate limit exceeded|secondary rate limit|toomanyrequests|429:? (?:Client Error: )?Too Many Requests)",
            r"(?i:pull rate limit|storage quota has been hit|exceeded (?:your current|its \w+) (?:quota|budget)|over its data quota|spending limit)",
        ],
    ),
    (
        Sign::Fault(MissingSecret),
        &[
            r"Input required and not supplied: \S*(?i:token|key|secret|password|credentials)",
            r"\b[A-Z_]*(?:_TOKEN|API_KEY|_SECRET|ACCESS_KEY|_PASSWORD)\b\W* (?:\w+ ){0,3}(?:not set|is required|is missing|is empty|must be set)",
            r"(?i:missing|set the) (?:\w+ ){0,3}\W?[A-Z_]*(?:_TOKEN|API_KEY|_SECRET)\b",
            r"Username and password required|Unable to locate credentials|Could not load credentials from any|ENEEDAUTH",
        ],
    ),
    (
        Sign::Fault(Permission),
        &[
            r"Resource not accessible by (?:integration|personal)|Permission to \S+ denied to|Permission denied \(publickey",
            r"Bad credentials|Authentication failed for 'http|could not read Username for|requested URL returned error: 40[13]",
            r"denied: (?:requested access|permission_denied|installation not allowed)|is not authorized to perform|refusing to allow a",
        ],
    ),
    (
        Sign::Fault(Network),
        &[
            r"(?i:could(?: not|n't) resolve (?:host|proxy)|temporary failure (?:in name resolution|resolving)|network is unreachable)",
            r"Name or service not known|nodename nor servname|getaddrinfo (?:ENOTFOUND|failed)|EAI_AGAIN|ENETUNREACH",
            r"dial tcp: lookup |UnknownHostException|failed to lookup address|No route to host|TLS handshake timeout",
            r"dial tcp \S+:443: i/o timeout|Failed to connect to \S+ port 443|(?:ETIMEDOUT|ECONNRESET).*:443\b",
            r"npm (?:error|ERR!) (?:code )?(?:ETIMEDOUT|ECONNRESET|ENOTFOUND)|requested URL returned error: 50[234]",
            r"https://.*\b50[234]:? (?:Bad Gateway|Service Unavailable|Gateway Time)|too many 50[234] error responses",
            r"\b50[234] Server Error: .* for url: https://|HTTPSConnectionPool.*(?:Read|connect) time",
        ],
    ),
    (
        Sign::Consequence,
        &[
            r"(?:Connection|Connect|URL|MaxRetry|NameResolution|Request|Fetch|Transport)(?:Error|Exception)",
            r"(?i:fetch failed|(?:failed|unable|could not) (?:to )?(?:download|fetch|get|load source|update|query|solve|resolve|transfer|push|read from remote))",
            r"Could not find a version that satisfies .*from versions: none|No matching distribution found",
            r"npm (?:error|ERR!) (?:network|errno|syscall|request|need auth|Log files|You can rerun)|download of \S+ failed",
            r"operation was canceled|panicked at \S+$|Please make sure you have|and the repository exists|actionable task",
            r"^(?:Node\.js v\d|[}\]]$|\[INFO\]|\[notice\]|Cleaning up orphan)",
        ],
    ),
];

#[derive(Debug, Default)]
pub(super) struct FaultTracker {
    /// The first fault, and the line that shows it.
    fault: Option<(Environment, String)>,
    /// Something failed that no fault accounts for.
    is_in_doubt: bool,
    /// The number of the latest line that told of the fault, unless the step went on after it.
    last_fault_line: Option<u64>,
    /// How many lines named a failed test, and how many of their reports held a fault.
    named: u64,
    accounted_for: u64,
    is_in_report: bool,
    /// A fault was told in words that a project could use for its own users.
    could_be_own: bool,
}

impl FaultTracker {
    pub fn read(&mut self, line: &str, kind: Kind, number: u64) {
        static TABLE: LazyLock<Table<Sign>> = LazyLock::new(|| Table::new(SIGNS));
        match kind {
            _ if self.is_in_doubt => return,
            Kind::Step | Kind::Command | Kind::Exit | Kind::Ruler | Kind::Note => return,
            Kind::Passed => return (self.is_in_report, self.last_fault_line) = (false, None),
            // pip says why it gave up only in its last warning.
            Kind::Noise if line.contains("Retry(total=0") => {}
            Kind::Noise | Kind::Warning => return,
            Kind::Failed => (self.named, self.is_in_report) = (self.named + 1, true),
            _ => {}
        }

        // Source that a trace quotes is indented, and says nothing of what happened.
        let could_be_source = kind.weight() < 0.5 || kind == Kind::Error && line.contains(" = ");
        let is_quoted = could_be_source && line.starts_with([' ', '\t', '>']);
        let is_error = !is_quoted && matches!(kind, Kind::Cause | Kind::Error | Kind::Diagnostic);
        match TABLE.first(line) {
            Some(Sign::Doubt) if is_quoted && !stages_a_fault(line) && kind != Kind::Value => {}
            Some(Sign::Doubt) => self.is_in_doubt = true,
            Some(Sign::Fault(_)) if kind == Kind::Failed => {}
            Some(Sign::Fault(fault)) => {
                self.fault.get_or_insert_with(|| (fault, line.to_owned()));
                self.accounted_for += u64::from(std::mem::take(&mut self.is_in_report));
                self.last_fault_line = Some(number);
                self.could_be_own |= could_be_own(fault, line);
            }
            Some(Sign::Consequence) => {
                self.last_fault_line = self.last_fault_line.and(Some(number))
            }
            None if is_error || matches!(kind, Kind::Value | Kind::Difference) => {
                self.is_in_doubt = true;
            }
            None if matches!(kind, Kind::Plain | Kind::Mention) && !is_quoted => {
                self.last_fault_line = None
            }
            None => {}
        }
    }

    /// `failed` is the number of tests that are known to have failed, and `end` the step's last line.
    pub fn verdict(self, failed: u64, end: u64) -> Option<(Environment, String)> {
        let failures = if failed > 0 { failed } else { self.named };
        let explains_everything = match failures {
            0 => self
                .last_fault_line
                .is_some_and(|last| end - last <= MAX_LINES_AFTER_FAULT),
            _ => self.accounted_for >= failures && !self.could_be_own,
        };
        self.fault
            .filter(|_| explains_everything && !self.is_in_doubt)
    }
}

/// Code under test refuses logins and enforces limits too, so a test must name something outside.
fn could_be_own(fault: Environment, line: &str) -> bool {
    let outside = [
        "https://",
        "environment variable",
        "Unable to locate credentials",
        "Could not load credentials",
        "(publickey",
    ];
    !matches!(fault, Network | Runner) && !outside.iter().any(|words| line.contains(words))
}

fn stages_a_fault(source: &str) -> bool {
    let words = ["mock", "Mock", "side_effect", "raise ", "throw "];
    words.iter().any(|word| source.contains(word))
}
