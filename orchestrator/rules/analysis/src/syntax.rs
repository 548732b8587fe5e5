//! A source file and its syntax tree.

use std::ops::ControlFlow;
use std::path::Path;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

/// A larger file is not parsed.
pub const MAX_BYTES: usize = 1 << 20;
/// tree-sitter reports progress once in a hundred steps. Real source needs less than one report
/// for each 30 bytes, and only text that keeps the parser in error recovery needs many more.
const BYTES_PER_PROGRESS_REPORT: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    CSharp,
    Go,
    Java,
    JavaScript,
    Php,
    Python,
    Ruby,
    Rust,
    Shell,
    Tsx,
    TypeScript,
}

impl Language {
    /// By the file's extension or, if it has none, by its `#!` line.
    pub fn of(path: &[u8], content: &[u8]) -> Option<Self> {
        let path = String::from_utf8_lossy(path).to_lowercase();
        let Some(extension) = Path::new(&path).extension() else {
            return Self::of_interpreter(content);
        };
        Some(match extension.to_str()? {
            "c" => Self::C,
            "cc" | "cpp" | "cxx" | "h" | "hh" | "hpp" => Self::Cpp,
            "cs" => Self::CSharp,
            "go" => Self::Go,
            "java" => Self::Java,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "php" => Self::Php,
            "py" | "pyi" => Self::Python,
            "rb" => Self::Ruby,
            "rs" => Self::Rust,
            "sh" | "bash" | "bats" => Self::Shell,
            "tsx" => Self::Tsx,
            "ts" | "mts" | "cts" => Self::TypeScript,
            _ => return None,
        })
    }

    fn of_interpreter(content: &[u8]) -> Option<Self> {
        let line = content.strip_prefix(b"#!")?.split(|&b| b == b'\n').next()?;
        let line = String::from_utf8_lossy(line);
        line.split(['/', ' ', '\r']).find_map(|word| match word {
            "sh" | "bash" | "dash" | "bats" => Some(Self::Shell),
            "node" => Some(Self::JavaScript),
            "php" => Some(Self::Php),
            "ruby" => Some(Self::Ruby),
            _ => word.starts_with("python").then_some(Self::Python),
        })
    }

    fn grammar(self) -> tree_sitter::Language {
        match self {
            Self::C => tree_sitter_c::LANGUAGE,
            Self::Cpp => tree_sitter_cpp::LANGUAGE,
            Self::CSharp => tree_sitter_c_sharp::LANGUAGE,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::Php => tree_sitter_php::LANGUAGE_PHP,
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::Ruby => tree_sitter_ruby::LANGUAGE,
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Shell => tree_sitter_bash::LANGUAGE,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        }
        .into()
    }
}

/// A parsed file. Text that is not valid in its language becomes error nodes in the tree.
pub struct Source {
    pub language: Language,
    pub content: Vec<u8>,
    tree: Tree,
}

impl Source {
    /// `None` if the language is unknown, or if the file is too large or too slow to parse.
    pub fn parse(path: &[u8], content: &[u8]) -> Option<Self> {
        let language = Language::of(path, content).filter(|_| content.len() <= MAX_BYTES)?;
        let mut parser = Parser::new();
        parser.set_language(&language.grammar()).ok()?;
        let mut reports = 0..100 + content.len() / BYTES_PER_PROGRESS_REPORT;
        let mut within_budget = |_: &ParseState| match reports.next() {
            Some(_) => ControlFlow::Continue(()),
            None => ControlFlow::Break(()),
        };
        let options = ParseOptions::new().progress_callback(&mut within_budget);
        let mut read = |offset, _| content.get(offset..).unwrap_or_default();
        let tree = parser.parse_with_options(&mut read, None, Some(options))?;
        Some(Self {
            language,
            content: content.to_vec(),
            tree,
        })
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    /// A node's text, or nothing if that is not UTF-8.
    pub fn text(&self, node: Node) -> &str {
        node.utf8_text(&self.content).unwrap_or_default()
    }

    /// The name of the function or method that `node` defines, if it defines one.
    pub fn function_name(&self, node: Node) -> Option<&str> {
        let name = match node.kind() {
            "function_declaration"
            | "function_item"
            | "method"
            | "method_declaration"
            | "method_definition"
            | "singleton_method" => node.child_by_field_name("name")?,
            // In C and C++ the name is inside the declarator.
            "function_definition" => node.child_by_field_name("name").or_else(|| {
                let declarator = node.child_by_field_name("declarator")?;
                declarator.child_by_field_name("declarator")
            })?,
            _ => return None,
        };
        Some(self.text(name))
    }
}

/// `node` and all below it, in the order of the text. It does not recurse, so any depth is safe.
pub fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = node.walk();
    std::iter::successors(Some(node), move |_| {
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return None;
                }
            }
        }
        Some(cursor.node())
    })
}
