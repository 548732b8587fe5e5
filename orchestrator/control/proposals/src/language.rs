//! The languages that have an image of their own.

/// If a check uses several, the first in this order chooses the image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    Rust,
    Go,
    Node,
    Python,
}

impl Language {
    pub const MANIFESTS: [(&str, Self); 6] = [
        ("Cargo.toml", Self::Rust),
        ("go.mod", Self::Go),
        ("pyproject.toml", Self::Python),
        ("setup.py", Self::Python),
        ("requirements.txt", Self::Python),
        ("package.json", Self::Node),
    ];

    pub fn image(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Go => "go",
            Self::Node => "node",
            Self::Python => "python",
        }
    }
}
