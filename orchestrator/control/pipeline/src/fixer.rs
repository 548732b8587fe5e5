//! The fixers of a heal, in the order in which they are tried.

use healhost_base::sha256;
use healhost_config::presets::Preset;
use healhost_config::{AGENT, COMMAND, CommandFixer, DEPENDENCIES, Dependencies, REVERT, TOOLS};
use healhost_domain::health::ChainRules;
use healhost_jobs::agent::Tools;
use healhost_jobs::tools::Tool;
use healhost_model_proxy::{Allowance, Backend};
use std::sync::Arc;

#[derive(Clone)]
pub struct Chain {
    pub fixers: Vec<Fixer>,
    /// Absent unless a model is set and a fixer could call it.
    pub model: Option<Model>,
    /// For all fixers, their attempts and the second opinion together.
    pub allowance: Allowance,
    pub rules: ChainRules,
    /// The table for `tools` and `dependencies`.
    pub tools: Vec<Tool>,
    pub dependencies: Dependencies,
    /// No person asked for this heal, so cooldowns and breakers apply.
    pub is_unattended: bool,
    /// A person gave `--fixer revert`, so it may undo a branch's own work.
    pub may_revert_a_branch: bool,
}

#[derive(Clone)]
pub struct Model {
    pub backend: Arc<Backend>,
    /// For all fixers and attempts together.
    pub allowance: Allowance,
}

#[derive(Clone)]
pub struct Fixer {
    pub kind: FixerKind,
    pub timeout_secs: u64,
}

#[derive(Clone)]
pub enum FixerKind {
    Tools,
    Dependencies,
    Revert { max_commits: u32 },
    Agent(Agent),
    Preset(Preset),
    Command(CommandFixer),
}

#[derive(Clone)]
pub struct Agent {
    pub rounds: u32,
    pub prompt: Option<String>,
    pub tools: Tools,
}

impl Chain {
    /// Without the fixers that read nothing, if it has others. They would make the same patch again.
    pub fn for_another_patch(mut self) -> Self {
        if self.fixers.iter().any(Fixer::can_write_tests) {
            self.fixers.retain(Fixer::can_write_tests);
        }
        self
    }

    /// The name under which the ledger keeps a fixer's cooldown and breaker. With another model,
    /// or another command, it is another fixer.
    pub fn identity(&self, fixer: &Fixer) -> String {
        let name = match &fixer.kind {
            FixerKind::Command(command) if command.name == COMMAND => {
                format!("{COMMAND} {}", &sha256(command.run.as_bytes())[..8])
            }
            _ => fixer.name().to_owned(),
        };
        match self.model.as_ref().filter(|_| fixer.can_write_tests()) {
            Some(model) => format!("{name} with {}", model.backend.describe()),
            None => name,
        }
    }
}

impl Model {
    /// A sentence for the operator, before any code leaves the host.
    pub fn disclosure(&self) -> String {
        let Allowance { tokens, requests } = self.allowance;
        let money = self.backend.heal_money();
        let money = money.map_or(String::new(), |most| format!("a cost of {most}, "));
        format!(
            "code and logs can go to {}, within {money}{tokens} tokens and {requests} requests",
            self.backend.describe()
        )
    }
}

impl Fixer {
    pub fn name(&self) -> &str {
        match &self.kind {
            FixerKind::Tools => TOOLS,
            FixerKind::Dependencies => DEPENDENCIES,
            FixerKind::Revert { .. } => REVERT,
            FixerKind::Agent(_) => AGENT,
            FixerKind::Preset(preset) => preset.name,
            FixerKind::Command(command) => &command.name,
        }
    }

    pub fn is_revert(&self) -> bool {
        matches!(self.kind, FixerKind::Revert { .. })
    }

    /// Whether it only runs the project's own tools. Later fixers build on such work.
    pub fn is_mechanical(&self) -> bool {
        matches!(self.kind, FixerKind::Tools | FixerKind::Dependencies)
    }

    /// Whether it is healhost's own and has no model, so that its report is not an opinion.
    pub fn is_rule_based(&self) -> bool {
        self.is_mechanical() || self.is_revert()
    }

    pub(crate) fn is_builtin(&self) -> bool {
        self.is_rule_based() || matches!(self.kind, FixerKind::Agent(_))
    }

    pub fn is_formatter(&self) -> bool {
        matches!(&self.kind, FixerKind::Command(command) if command.formatter)
    }

    /// Whether it can act on what it is told, which neither a rule nor a formatter does.
    pub fn can_write_tests(&self) -> bool {
        !self.is_rule_based() && !self.is_formatter()
    }

    pub fn needs_model(&self) -> bool {
        matches!(self.kind, FixerKind::Agent(_) | FixerKind::Preset(_))
    }

    pub fn preset(&self) -> Option<&Preset> {
        match &self.kind {
            FixerKind::Preset(preset) => Some(preset),
            _ => None,
        }
    }
}
