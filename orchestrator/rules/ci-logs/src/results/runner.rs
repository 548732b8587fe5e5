//! The sources of test results, each of which has a tally of its own.

use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Runner {
    Pytest,
    Unittest,
    Cargo,
    Nextest,
    Go,
    /// Without `-v`, packages are all that a green `go test` names.
    GoPackages,
    Jest,
    Vitest,
    Mocha,
    Tap,
    Maven,
    Gradle,
    Rspec,
    Ctest,
    Gtest,
    Dotnet,
    /// Microsoft.Testing.Platform.
    DotnetPlatform,
    Junit,
    /// What healhost's hook recorded inside a runner.
    Hook(Hooked),
}

/// The runners that healhost has a hook for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Hooked {
    Pytest,
    Unittest,
    Jest,
    Vitest,
    Mocha,
    Rspec,
}

impl Hooked {
    /// The tally of the same runner's output.
    pub fn output(self) -> Runner {
        match self {
            Self::Pytest => Runner::Pytest,
            Self::Unittest => Runner::Unittest,
            Self::Jest => Runner::Jest,
            Self::Vitest => Runner::Vitest,
            Self::Mocha => Runner::Mocha,
            Self::Rspec => Runner::Rspec,
        }
    }
}

impl Runner {
    pub fn is_hook(self) -> bool {
        matches!(self, Self::Hook(_))
    }

    pub fn is_report(self) -> bool {
        self == Self::Junit || self.is_hook()
    }

    /// Whether titles are often built from values that a fix may change.
    pub fn computes_titles(self) -> bool {
        match self {
            Self::Hook(hooked) => hooked.output().computes_titles(),
            Self::Jest | Self::Vitest | Self::Mocha | Self::Tap | Self::Rspec => true,
            _ => false,
        }
    }

    /// What a person can change in the check so that it names the tests that pass.
    pub fn how_to_get_names(self) -> &'static str {
        match self {
            Self::Pytest | Self::Unittest | Self::Go => "run the tests with `-v`",
            Self::Cargo => "run the tests without `-q`",
            Self::Nextest => "run the tests with `--status-level pass`",
            Self::Jest => "run the tests with `--verbose`",
            Self::Vitest => "run the tests with `--reporter verbose`",
            Self::Mocha => "run the tests with `--reporter spec`",
            Self::Gtest => "run the tests without `--gtest_brief`",
            Self::Dotnet => "run the tests with `--verbosity normal`",
            Self::DotnetPlatform => "run the tests with `--output detailed`",
            Self::Junit | Self::Hook(_) => "split the check into smaller ones",
            _ => "have the check write a JUnit report",
        }
    }
}
