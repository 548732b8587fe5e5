//! What each grammar's kinds of node mean to the rules.

use std::collections::HashMap;
use std::sync::LazyLock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Arguments,
    /// One case of a `switch` or `match`.
    Arm,
    Binary,
    /// An assignment, or a declaration with a value.
    Binding,
    Block,
    /// An `if` or a ternary.
    Branch,
    Class,
    Comment,
    Decorated,
    /// A key and its value.
    Entry,
    Finally,
    Function,
    /// An `except`, `catch` or `rescue`.
    Handler,
    Import,
    List,
    Name,
    Number,
    Return,
    Subscript,
    Text,
    Throw,
    /// A keyword or an operator.
    Token,
    /// Adds nothing to its children, which take its place.
    Wrapper,
    Other,
}

const KINDS: &[(Role, &str)] = &[
    (Role::Arguments, "argument_list arguments token_tree"),
    (
        Role::Arm,
        "case_clause case_item case_statement expression_case in_clause match_arm
         match_conditional_expression switch_block_statement_group switch_case
         switch_expression_arm switch_rule switch_section when",
    ),
    (
        Role::Binary,
        "binary binary_expression binary_operator comparison_operator is_pattern_expression
         let_condition",
    ),
    (
        Role::Binding,
        "assignment assignment_expression assignment_statement const_element const_item const_spec
         field_definition init_declarator let_declaration public_field_definition
         short_var_declaration static_item var_spec variable_assignment variable_declarator",
    ),
    (
        Role::Block,
        "block block_body body_statement compound_statement constructor_body statement_block then",
    ),
    (
        Role::Branch,
        "conditional conditional_expression elif_clause else_if_clause elsif if if_expression
         if_modifier if_statement ternary_expression unless unless_modifier",
    ),
    (
        Role::Class,
        "abstract_class_declaration class class_declaration class_definition enum_item impl_item
         struct_item trait_item type_alias type_spec",
    ),
    (
        Role::Comment,
        "block_comment comment hash_bang_line line_comment line_continuation",
    ),
    (Role::Decorated, "decorated_definition export_statement"),
    (Role::Entry, "array_element_initializer keyed_element pair"),
    (Role::Finally, "ensure finally_clause"),
    (
        Role::Function,
        "anonymous_function arrow_function closure_expression func_literal function_declaration
         function_definition function_expression function_item generator_function_declaration
         lambda lambda_expression local_function_statement method method_declaration
         method_definition operator_declaration singleton_method",
    ),
    (
        Role::Handler,
        "catch_clause except_clause rescue rescue_modifier",
    ),
    (
        Role::Import,
        "future_import_statement import_declaration import_from_statement import_statement
         namespace_use_declaration preproc_include use_declaration using_directive",
    ),
    (
        Role::List,
        "array array_expression array_initializer initializer_expression initializer_list list
         literal_value set tuple tuple_expression",
    ),
    (
        Role::Name,
        "class_variable constant field_identifier global_variable identifier instance_variable name
         namespace_identifier package_identifier private_property_identifier property_identifier
         self shorthand_property_identifier shorthand_property_identifier_pattern
         special_variable_name super this type_identifier variable_name",
    ),
    (
        Role::Number,
        "decimal_floating_point_literal decimal_integer_literal float float_literal
         hex_integer_literal int_literal integer integer_literal number number_literal
         real_literal",
    ),
    (Role::Return, "return return_expression return_statement"),
    (
        Role::Subscript,
        "element_access_expression element_reference index_expression subscript
         subscript_expression",
    ),
    (
        Role::Text,
        "char_literal character_literal encapsed_string hash_key_symbol interpreted_string_literal
         raw_string raw_string_literal rune_literal simple_symbol string string_content
         string_fragment string_literal template_string verbatim_string_literal word",
    ),
    (
        Role::Throw,
        "raise_statement throw_expression throw_statement",
    ),
    (
        Role::Wrapper,
        "argument arrow_expression_clause else_clause empty_statement expression_statement
         literal_element mutable_specifier parenthesized_expression statement_list string_end
         string_start visibility_modifier",
    ),
];

static ROLES: LazyLock<HashMap<&str, Role>> = LazyLock::new(|| {
    let kinds = |&(role, kinds): &(Role, &'static str)| {
        kinds.split_whitespace().map(move |kind| (kind, role))
    };
    KINDS.iter().flat_map(kinds).collect()
});

impl Role {
    pub fn of(node: tree_sitter::Node) -> Role {
        if !node.is_named() {
            return Role::Token;
        }
        ROLES.get(node.kind()).copied().unwrap_or(Role::Other)
    }
}

/// Whether `word` is one of a whitespace-separated list.
pub fn is_one_of(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|other| other == word)
}
