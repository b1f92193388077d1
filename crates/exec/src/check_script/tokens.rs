//! Splits a shell script into words and operators. Comments and here-documents are left out.

/// Each before those that it begins with.
const OPERATORS: [&str; 14] = ["&&", "||", "|&", ";;", "<<-", "<<", ">&", "<&", ">|", "|", "&", ";", "(", ")"];
/// The characters that end a word.
const BREAKS: &[u8] = b" \t\r\n|&;()<>";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// As it is written, with its quotes and substitutions. A redirection's operator is a word of its own.
    Word(&'a str),
    /// One that joins, ends or groups commands. A line break is `;`.
    Operator(&'a str),
}

pub(super) fn of(script: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut rest) = (Vec::new(), script);
    // The words that end the here-documents which begin at the next line.
    let mut documents: Vec<String> = Vec::new();
    while let Some(first) = rest.bytes().next() {
        if let Some(after) = rest.strip_prefix([' ', '\t', '\r']).or(rest.strip_prefix("\\\n")) {
            rest = after;
        } else if first == b'#' {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
        } else if first == b'\n' {
            rest = documents.drain(..).fold(&rest[1..], |rest, end| after_document(rest, &end));
            // A command goes on after these.
            if !matches!(tokens.last(), Some(Token::Operator("|" | "|&" | "&&" | "||" | ";"))) {
                tokens.push(Token::Operator(";"));
            }
        } else {
            let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator));
            let (text, after) = rest.split_at(operator.map_or_else(|| word_length(rest).max(1), str::len));
            if let Some(Token::Word("<<" | "<<-")) = tokens.last() {
                documents.push(text.replace(['\'', '"', '\\'], ""));
            }
            let is_operator = operator.is_some() && !text.starts_with(['<', '>']);
            tokens.push(if is_operator { Token::Operator(text) } else { Token::Word(text) });
            rest = after;
        }
    }
    tokens
}

/// What follows the line `end`.
fn after_document<'a>(mut text: &'a str, end: &str) -> &'a str {
    loop {
        let (line, rest) = text.split_once('\n').unwrap_or((text, ""));
        if rest.is_empty() || line.trim() == end {
            return rest;
        }
        text = rest;
    }
}

/// How many bytes the word has with which `text` begins.
fn word_length(text: &str) -> usize {
    // What closes each quote and substitution that is open, innermost last.
    let (mut open, mut bytes) = (Vec::new(), text.bytes().enumerate().peekable());
    while let Some((at, byte)) = bytes.next() {
        match (open.last().copied(), byte) {
            (None, _) if BREAKS.contains(&byte) => return at,
            (Some(closer), _) if byte == closer => drop(open.pop()),
            (Some(b'\''), _) => {}
            (_, b'\\') => drop(bytes.next()),
            (_, b'$') => match bytes.next_if(|(_, next)| matches!(next, b'(' | b'{')) {
                Some((_, b'(')) => open.push(b')'),
                Some(_) => open.push(b'}'),
                None => {}
            },
            (_, b'`') => open.push(byte),
            (Some(b'"'), _) => {}
            (_, b'\'' | b'"') => open.push(byte),
            (Some(b')'), b'(') => open.push(b')'),
            _ => {}
        }
    }
    text.len()
}
