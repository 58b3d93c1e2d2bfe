//! How go-yaml writes a document that it has read: in the order, the styles and with the comments
//! that the document had, but with its own indentation and no blank lines.

use super::write::{Writer, fitting};
use super::{Node, Scalar, Style, Tag, resolve};

/// Changes the few values that go-yaml does not read back as it wrote them. kustomize prints
/// every object by way of such a trip.
pub fn rewrite_as_go_does(node: &mut Node) {
    rewrite(node, false);
}

fn rewrite(node: &mut Node, in_flow: bool) {
    match node {
        Node::Map(map) => {
            map.entries.iter_mut().for_each(|(_, value)| rewrite(value, in_flow || map.flow))
        }
        Node::List(list) => {
            list.items.iter_mut().for_each(|item| rewrite(item, in_flow || list.flow))
        }
        Node::Scalar(scalar) if in_flow && scalar.tag != Tag::String => {
            scalar.style = style_in_flow(scalar)
        }
        Node::Scalar(scalar) if scalar.style == Style::Folded && !in_flow => refold(scalar),
        Node::Scalar(_) => {}
    }
}

/// In a folded scalar, a line break between two unindented lines has to be written twice. go-yaml
/// does so after every unindented line, or after none if the text starts with an indented one.
fn refold(scalar: &mut Scalar) {
    let is_indented = |line: &str| line.starts_with([' ', '\t']);
    let text = scalar.text.as_str();
    if fitting(Style::Folded, &text.replace('\t', "_")) != Style::Folded {
        return;
    }
    let doubles = !is_indented(text.trim_start_matches('\n'));
    let (mut result, mut rest) = (String::new(), text);
    while let Some((line, after)) = rest.split_once('\n') {
        let next = after.trim_start_matches('\n');
        let is_foldable = !next.is_empty() && !is_indented(next);
        let ending = match (doubles, is_foldable) {
            _ if line.is_empty() || is_indented(line) || after.is_empty() => "\n",
            (true, false) => "\n\n",
            (false, true) if next == after => " ",
            (false, true) => "",
            _ => "\n",
        };
        result.extend([line, ending]);
        rest = after;
    }
    scalar.text = (result + rest).into();
}

fn style_in_flow(scalar: &Scalar) -> Style {
    match style_in_block(scalar) {
        Style::Plain
            if scalar.text.is_empty()
                || scalar.text.contains([',', '?', '[', ']', '{', '}', ':']) =>
        {
            Style::Single
        }
        Style::Literal | Style::Folded => Style::Double,
        style => style,
    }
}

fn style_in_block(scalar: &Scalar) -> Style {
    let wanted = match scalar.style {
        Style::Plain if scalar.text.contains('\n') => Style::Literal,
        Style::Plain if scalar.tag == Tag::String && resolve::tag(&scalar.text) != Tag::String => {
            Style::Double
        }
        style => style,
    };
    fitting(wanted, &scalar.text)
}

/// `source` is the text that the node was read from, for the sake of its comments.
pub fn print_as_written(node: &Node, source: &str) -> String {
    print_with(node, source, Layout::Kustomize)
}

/// `comments` has each comment on its line of the file, and nothing else.
pub fn print_as_sops_does(node: &Node, comments: &str) -> String {
    print_with(node, comments, Layout::Sops)
}

#[derive(Clone, Copy)]
enum Layout {
    /// Two columns a level, and none for a list.
    Kustomize,
    /// Each level at the next multiple of four.
    Sops,
}

fn print_with(node: &Node, source: &str, layout: Layout) -> String {
    let mut printer = Printer {
        writer: Writer::new(usize::MAX),
        layout,
        lines: source.lines().collect(),
        done: 0,
    };
    printer.comments_before(node.line(), 0);
    printer.block(node, 0);
    printer.writer.line(0);
    printer.comments_before(u32::MAX, 0);
    printer.writer.out
}

struct Printer<'a> {
    writer: Writer,
    layout: Layout,
    lines: Vec<&'a str>,
    /// The comments of this many lines have been dealt with.
    done: usize,
}

fn has_own_lines(node: &Node) -> bool {
    match node {
        Node::Scalar(_) => false,
        Node::List(list) => !list.flow && !list.items.is_empty(),
        Node::Map(map) => !map.flow && !map.entries.is_empty(),
    }
}

impl Printer<'_> {
    fn block(&mut self, node: &Node, indent: usize) {
        if !has_own_lines(node) {
            return self.inline(node, indent);
        }
        for (index, item) in node.items().iter().enumerate() {
            self.start_entry(index, item.line(), indent);
            self.writer.out.push_str("- ");
            self.block(item, indent + 2);
        }
        for (index, (key, value)) in node.entries().iter().enumerate() {
            self.start_entry(index, key.line, indent);
            self.writer.key(&key.text, style_in_block(key));
            self.writer.out.push(':');
            let inner = match (self.layout, value) {
                (Layout::Kustomize, Node::List(_)) => indent,
                (Layout::Kustomize, _) => indent + 2,
                (Layout::Sops, _) => (indent + 1).next_multiple_of(4),
            };
            if has_own_lines(value) {
                self.comment_on(key.line, ":");
                self.writer.line(inner);
                self.comments_before(value.line(), inner);
            } else if !value.is_null() || !value.text().is_empty() {
                self.writer.out.push(' ');
            }
            self.block(value, inner);
        }
    }

    fn start_entry(&mut self, index: usize, line: u32, indent: usize) {
        if index > 0 {
            self.writer.line(indent);
            self.comments_before(line, indent);
        }
    }

    fn inline(&mut self, node: &Node, indent: usize) {
        match node {
            Node::Scalar(scalar) => {
                self.writer.scalar(&scalar.text, style_in_block(scalar), indent)
            }
            _ => self.flow(node),
        }
        match node {
            Node::Scalar(Scalar { style: Style::Literal | Style::Folded, text, line, .. })
                if matches!(self.layout, Layout::Kustomize) =>
            {
                self.done =
                    self.done.max((*line as usize).saturating_sub(1) + text.lines().count());
            }
            Node::Scalar(Scalar { style: Style::Single, line, .. }) => self.comment_on(*line, "'"),
            Node::Scalar(Scalar { style: Style::Double, line, .. }) => self.comment_on(*line, "\""),
            _ => self.comment_on(node.line(), ""),
        }
    }

    fn flow(&mut self, node: &Node) {
        let (open, close) = match node {
            Node::Scalar(scalar) => return self.writer.key(&scalar.text, style_in_flow(scalar)),
            Node::List(_) => ('[', ']'),
            Node::Map(_) => ('{', '}'),
        };
        self.writer.out.push(open);
        let entries = node.entries().iter().map(|(key, value)| (Some(key), value));
        for (index, (key, value)) in
            entries.chain(node.items().iter().map(|item| (None, item))).enumerate()
        {
            self.writer.out.push_str(if index > 0 { ", " } else { "" });
            if let Some(key) = key {
                self.writer.key(&key.text, style_in_flow(key));
                self.writer.out.push_str(": ");
            }
            self.flow(value);
        }
        self.writer.out.push(close);
    }

    /// Writes the comments that have lines of their own before a line.
    fn comments_before(&mut self, line: u32, indent: usize) {
        let end = (line as usize).saturating_sub(1).min(self.lines.len());
        for text in
            self.lines.get(self.done..end).unwrap_or_default().iter().map(|text| text.trim())
        {
            if text.starts_with('#') {
                self.writer.out.push_str(text);
                self.writer.line(indent);
            }
        }
        self.done = self.done.max(end);
    }

    /// Writes the comment at the end of a line, whose content ends with `ending`.
    fn comment_on(&mut self, line: u32, ending: &str) {
        let Some(text) =
            self.lines.get((line as usize).wrapping_sub(1)).filter(|_| line as usize > self.done)
        else {
            return;
        };
        let mut starts = text.match_indices(" #").map(|(at, _)| text.split_at(at));
        if let Some((_, comment)) = starts.find(|(content, _)| content.trim_end().ends_with(ending))
        {
            self.writer.out.push_str(comment.trim_end());
            self.done = line as usize;
        }
    }
}

/// JSON with the further escapes that Go writes.
pub fn go_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                escaped += &format!("\\u{:04x}", u32::from(character))
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
