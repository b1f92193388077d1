//! Rewrites an expression so that its operators go through the checks in [`super::strict`].
//!
//! minijinja's operators cannot be replaced, and they take any types: to them `'3' > 20` holds. So `a > b` becomes
//! `_compare(a, '>', b)`, and `not a` becomes `not _truth(a)`.

use std::ops::Range;

const COMPARISONS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];
/// The signs and words that bind more loosely than a comparison, except `not`.
const SEPARATORS: [&str; 7] = [",", ":", "=", "if", "else", "and", "or"];
const ARITHMETIC: [&str; 6] = ["+", "-", "~", "*", "/", "%"];
const KEYED_FILTERS: [&str; 12] =
    ["select", "reject", "selectattr", "rejectattr", "map", "sort", "groupby", "unique", "min", "max", "sum", "join"];

/// A word, a sign, or a bracket with all that is inside it.
struct Piece<'a> {
    /// Of a bracket, the one that opens it. Empty for the name of a field or test, which is never an operator.
    word: &'a str,
    /// What to write for it, with the space before it.
    text: String,
}

/// `code` with its checks. It must be a valid expression, and `tokens` its words and signs.
pub fn guarded(code: &str, tokens: &[Range<usize>]) -> String {
    let mut at = 0;
    sequence(&pieces(code, tokens, &mut at))
}

/// Reads up to the bracket that closes the present level, or to the end.
fn pieces<'a>(code: &'a str, tokens: &[Range<usize>], at: &mut usize) -> Vec<Piece<'a>> {
    let word_at = |index: usize| tokens.get(index).map_or("", |token| &code[token.clone()]);
    let mut found = Vec::new();
    while !matches!(word_at(*at), "" | ")" | "]" | "}") {
        let first = *at;
        let before = |count| word_at(first.wrapping_sub(count));
        let mut range = tokens[first].clone();
        *at += 1;
        let touches_next = tokens.get(*at).is_some_and(|next| next.start == range.end);
        if touches_next && matches!((word_at(first), word_at(*at)), ("=" | "!" | "<" | ">", "=") | ("*", "*")) {
            range.end += 1;
            *at += 1;
        }
        let space = if code[..range.start].ends_with(' ') { " " } else { "" };
        let word = &code[range];
        let text = match word {
            "(" | "[" | "{" => {
                let inside = sequence(&pieces(code, tokens, at));
                *at += 1;
                format!("{space}{word}{inside}{}", word_at(*at - 1))
            }
            _ if before(1) == "|" && KEYED_FILTERS.contains(&word) => {
                let mut arguments = String::new();
                if word_at(*at) == "(" {
                    *at += 1;
                    arguments = sequence(&pieces(code, tokens, at));
                    *at += 1;
                }
                format!(" _keyed('{word}', {arguments})")
            }
            _ => format!("{space}{word}"),
        };
        let is_exponent_sign =
            matches!(word, "+" | "-") && before(1).starts_with(char::is_numeric) && before(1).ends_with(['e', 'E']);
        let is_name = matches!(before(1), "." | "is") || (before(2), before(1)) == ("is", "not");
        found.push(Piece { word: if is_name || is_exponent_sign { "" } else { word }, text });
    }
    found
}

/// Writes one level of brackets, with a check on each operand that is taken as true or false.
fn sequence(pieces: &[Piece]) -> String {
    let separates = |index: usize| match pieces[index].word {
        "not" => pieces.get(index + 1).is_none_or(|next| next.word != "in"),
        word => SEPARATORS.contains(&word),
    };
    let (mut code, mut start) = (String::new(), 0);
    let (mut before, mut is_in_condition) = ("", false);
    for end in (0..pieces.len()).filter(|index| separates(*index)).chain([pieces.len()]) {
        let after = pieces.get(end).map_or("", |piece| piece.word);
        let operand = comparison(&pieces[start..end]);
        let is_tested = is_in_condition || before == "not" || matches!(after, "and" | "or");
        if is_tested && start < end {
            code.push_str(&format!(" _truth({operand}) "));
        } else {
            code.push_str(&operand);
        }
        code.push_str(pieces.get(end).map_or("", |piece| &piece.text));
        is_in_condition = after == "if" || (is_in_condition && matches!(after, "and" | "or" | "not"));
        (before, start) = (after, end + 1);
    }
    code
}

/// Writes operands with the comparisons between them, if there are any.
fn comparison(pieces: &[Piece]) -> String {
    let (mut arguments, mut start) = (Vec::new(), 0);
    for (index, piece) in pieces.iter().enumerate() {
        let (operator, length) = match piece.word {
            _ if index < start => continue,
            "not" => ("not in", 2),
            word if word == "in" || COMPARISONS.contains(&word) => (word, 1),
            _ => continue,
        };
        arguments.extend([arithmetic(&pieces[start..index]), format!("'{operator}'")]);
        start = index + length;
    }
    let last = arithmetic(&pieces[start..]);
    if arguments.is_empty() { last } else { format!(" _compare({}, {last}) ", arguments.join(", ")) }
}

/// Writes terms with the signs between them, with a check on each that is not written out as text.
fn arithmetic(pieces: &[Piece]) -> String {
    let is_sign = |index: usize| pieces.get(index).is_some_and(|piece| ARITHMETIC.contains(&piece.word));
    let is_text = |piece: &Piece| piece.word.starts_with(['\'', '"']);
    // Beside text that is written out, `+` is plainly meant to join.
    let joins = pieces.iter().any(is_text);
    let (mut code, mut before) = (String::new(), None);
    for (index, piece) in pieces.iter().enumerate() {
        code.push_str(&piece.text);
        let next = pieces.get(index + 1).map(|next| next.word);
        let ends_term = !is_sign(index) && piece.word != "**" && (next.is_none() || is_sign(index + 1));
        if !ends_term {
            continue;
        }
        let is_beside = |sign| before == Some(sign) || next == Some(sign);
        if is_beside("*") && !is_text(piece) && piece.word != "_one" {
            code.push_str("|_factor ");
        }
        if is_beside("+") && !joins {
            code.push_str("|_addend ");
        }
        if is_beside("~") {
            code.push_str("|_joined ");
        }
        before = next;
    }
    code
}
