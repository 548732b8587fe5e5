//! What each line of a file defines and uses, and which definition it is part of. Blocks are
//! known by their indentation.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use healhost_gate::without_comments;

use super::definition::{self, Kind, is_listed, opened, words};
use super::merge::is_binary;

/// Callers know these by the name of their class.
const CONSTRUCTORS: &str = "__init__ constructor initialize __construct init";
/// Importers know these by the name of their directory.
const PACKAGE_FILES: &str = "__init__ index mod";
const PROSE_EXTENSIONS: &str = "adoc markdown md rdoc rst txt";
const PROSE_NAMES: &str = "authors changelog changes contributing copying history license news \
    readme";
const PROSE_DIRECTORIES: &str = "doc docs man";

/// Where a name means what its definition says.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Scope {
    Global,
    File(Rc<Path>),
    Function(Rc<Path>, String),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub word: String,
    pub scope: Scope,
}

impl Name {
    pub fn global(word: &str) -> Name {
        Name {
            word: word.to_owned(),
            scope: Scope::Global,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Line {
    /// Its file's path on the head.
    pub file: Rc<Path>,
    pub text: String,
    /// The text without comments and indentation. It is empty in documentation.
    pub code: String,
    pub defines: Vec<Name>,
    /// The outermost function around it or, outside any, the nearest definition.
    pub part_of: Option<String>,
    pub is_import: bool,
    /// Whether it is in a function's signature.
    pub is_signature: bool,
}

impl Line {
    fn blank(file: &Rc<Path>) -> Line {
        Line {
            file: file.clone(),
            text: String::new(),
            code: String::new(),
            defines: Vec::new(),
            part_of: None,
            is_import: false,
            is_signature: false,
        }
    }

    /// Stands for a file's being at `path`, and defines the name by which other files know it.
    pub fn for_file(file: &Path, path: &Path) -> Line {
        let mut stems = path
            .iter()
            .rev()
            .filter_map(|name| name.to_str()?.split('.').next());
        let name = stems.find(|stem| !is_listed(PACKAGE_FILES, stem));
        let name = name.filter(|name| !name.is_empty());
        Line {
            defines: name.map(Name::global).into_iter().collect(),
            ..Line::blank(&file.into())
        }
    }

    /// The same for a file that has moved, which is known by its directories too.
    pub fn for_moved_file(file: &Path, path: &Path) -> Line {
        let mut line = Line::for_file(file, path);
        let directories = path.parent().into_iter().flatten();
        (line.defines).extend(directories.filter_map(|name| name.to_str().map(Name::global)));
        line
    }

    /// Its words, less one mention of each name that it defines. An import uses all that it names.
    pub fn uses(&self) -> Vec<&str> {
        let mut uses: Vec<&str> = words(&self.code).collect();
        for name in self.defines.iter().filter(|_| !self.is_import) {
            if let Some(at) = uses.iter().position(|word| *word == name.word) {
                uses.remove(at);
            }
        }
        uses
    }

    /// Whether `name` is in scope here, and spelt out whole. A file's name can be several words.
    pub fn can_mean(&self, name: &Name) -> bool {
        let is_in_scope = match &name.scope {
            Scope::Global => true,
            Scope::File(file) => *file == self.file,
            Scope::Function(file, function) => {
                *file == self.file && self.part_of.as_ref() == Some(function)
            }
        };
        is_in_scope && self.code.contains(&name.word)
    }

    /// The names whose meaning depends on this line. A parameter's depends on the caller.
    pub fn shapes(&self) -> Vec<Name> {
        let outer = self.part_of.as_deref().map(Name::global);
        let own = self.defines.iter().filter(|_| !self.is_signature);
        // A script, or a module's unnamed export, is known by its file's name.
        let mut names: Vec<Name> = own.cloned().chain(outer).collect();
        names.retain(|name| name.word != "exports");
        if names.is_empty() {
            names = Line::for_file(&self.file, &self.file).defines;
        }
        names
    }
}

/// A definition whose body is being read.
struct Block {
    indent: usize,
    kind: Kind,
    name: Option<String>,
    is_enum: bool,
}

/// The lines of `content`, which is a version of the head's `file`. A binary file has none.
pub fn outline(file: &Path, content: &[u8]) -> Vec<Line> {
    if is_binary(content) {
        return Vec::new();
    }
    let text = String::from_utf8_lossy(content);
    let code = if is_prose(file) {
        String::new()
    } else {
        without_comments(file.as_os_str().as_bytes(), &text)
    };
    let mut reader = Reader {
        file: file.into(),
        blocks: Vec::new(),
        open_parameters: 0,
    };
    let mut code = code.split('\n').peekable();
    let lines = text.split_inclusive('\n').map(|text| {
        let line = code.next().unwrap_or_default();
        let is_before_brace = code.peek().is_some_and(|next| next.trim() == "{");
        Line {
            text: text.trim().to_owned(),
            ..reader.read(line, is_before_brace)
        }
    });
    lines.collect()
}

pub fn is_prose(path: &Path) -> bool {
    let is_in = |list, name: Option<&std::ffi::OsStr>| {
        name.is_some_and(|name| is_listed(list, &name.to_string_lossy().to_lowercase()))
    };
    is_in(PROSE_EXTENSIONS, path.extension())
        || is_in(PROSE_NAMES, path.file_name())
        || is_in(PROSE_DIRECTORIES, path.iter().next())
}

struct Reader {
    file: Rc<Path>,
    blocks: Vec<Block>,
    /// How many brackets of a signature are still open.
    open_parameters: isize,
}

impl Reader {
    fn read(&mut self, indented: &str, is_before_brace: bool) -> Line {
        let code = indented.trim();
        let mut line = Line {
            code: code.to_owned(),
            ..Line::blank(&self.file)
        };
        let indent = indented.len() - indented.trim_start().len();
        let continues = code.is_empty() || code.starts_with([')', '{']) || code == "where";
        if self.open_parameters > 0 {
            self.read_parameters(&mut line, code);
            return line;
        }
        while !continues && self.blocks.pop_if(|block| block.indent >= indent).is_some() {}
        line.part_of = self.owner();
        let with_brace = format!("{code} {{");
        let defined = match self.blocks.last() {
            Some(block) if block.kind == Kind::Import => {
                Some((Kind::Import, definition::imported(code)))
            }
            Some(block) if block.is_enum && !code.contains('(') => {
                Some((Kind::Other, words(code).take(1).collect()))
            }
            _ if is_before_brace => definition::defined(&with_brace),
            _ => definition::defined(code),
        };
        if let Some((kind, names)) = defined.filter(|_| !continues) {
            self.define(&mut line, indent, kind, &names);
        }
        line
    }

    fn define(&mut self, line: &mut Line, indent: usize, kind: Kind, names: &[&str]) {
        let first = names.first().copied();
        let is_constructor = kind == Kind::Function
            && line.part_of.is_some()
            && first.is_some_and(|name| is_listed(CONSTRUCTORS, name));
        let name = if is_constructor {
            line.part_of.clone()
        } else {
            line.defines = names
                .iter()
                .map(|word| self.name(line, kind, word))
                .collect();
            first.map(str::to_owned)
        };
        line.is_import = kind == Kind::Import;
        self.blocks.push(Block {
            indent,
            kind,
            name: name.filter(|_| !line.is_import),
            is_enum: words(&line.code).take(3).any(|word| word == "enum"),
        });
        if kind == Kind::Function {
            line.part_of = self.owner();
            let code = line.code.clone();
            let after_name = first.and_then(|name| code.split_once(&format!("{name}(")));
            if let Some((_, list)) = after_name.or_else(|| code.split_once('(')) {
                self.open_parameters = 1;
                self.read_parameters(line, list);
            }
        }
    }

    fn read_parameters(&mut self, line: &mut Line, list: &str) {
        line.part_of = self.owner();
        line.is_signature = true;
        let is_go = self.file.extension().is_some_and(|it| it == "go");
        for word in definition::parameters(list, is_go) {
            line.defines.push(self.name(line, Kind::Other, word));
        }
        // A brace after the list opens the body.
        self.open_parameters += opened(&list.replace(['{', '}'], ""));
    }

    fn name(&self, line: &Line, kind: Kind, word: &str) -> Name {
        // A function can set a field, or a global variable in capitals.
        let escapes = !line.is_signature
            && (!word.contains(char::is_lowercase)
                || [".", "@", "->"].iter().any(|mark| {
                    let left = line.code.split('=').next().unwrap_or_default();
                    left.contains(&format!("{mark}{word}"))
                }));
        let scope = match self.function() {
            _ if kind == Kind::Import => Scope::File(self.file.clone()),
            Some(function) if !escapes => Scope::Function(self.file.clone(), function),
            _ => Scope::Global,
        };
        Name {
            word: word.to_owned(),
            scope,
        }
    }

    fn function(&self) -> Option<String> {
        let mut blocks = self.blocks.iter();
        blocks
            .find(|block| block.kind == Kind::Function)?
            .name
            .clone()
    }

    fn owner(&self) -> Option<String> {
        self.function().or_else(|| self.blocks.last()?.name.clone())
    }
}
