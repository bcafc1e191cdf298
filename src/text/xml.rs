//! OpenCV's XML, as the tree that its YAML would give.

use anyhow::{Context, Result, bail, ensure};
use quick_xml::Reader;
use quick_xml::events::Event;
use serde_json::Value;

use super::document::MAX_DEPTH;

/// An element that has not ended yet.
#[derive(Default)]
struct Element {
    name: String,
    text: String,
    children: Vec<(String, Value)>,
}

/// What the root element holds.
pub(super) fn parse(text: &str) -> Result<Value> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let tree = read_root(&mut reader);
    let read = text.bytes().take(reader.buffer_position() as usize);
    tree.with_context(|| {
        format!("it cannot be read as XML, at line {}", 1 + read.filter(|&byte| byte == b'\n').count())
    })
}

fn read_root(reader: &mut Reader<&[u8]>) -> Result<Value> {
    let mut open: Vec<Element> = Vec::new();
    loop {
        match (reader.read_event()?, open.last_mut()) {
            (Event::Start(tag), _) => {
                ensure!(open.len() < MAX_DEPTH, "it is nested over {MAX_DEPTH} deep");
                open.push(Element { name: tag.name().as_ref().into(), ..Element::default() });
            }
            (Event::Text(text), Some(element)) => element.text += &text,
            (Event::CData(text), Some(element)) => element.text += &text,
            (Event::GeneralRef(reference), Some(element)) => {
                element.text.push(reference.resolve_char_ref()?.unwrap_or('&'))
            }
            (Event::End(_), Some(element)) => {
                let (name, value) = std::mem::take(element).into_entry()?;
                open.pop();
                let Some(parent) = open.last_mut() else { return Ok(value) };
                parent.children.push((name, value));
            }
            (Event::Eof, _) => bail!("it is cut off"),
            _ => {}
        }
    }
}

impl Element {
    /// Children named `_` are a list, and so is text of several words. Numbers stay text until they are asked for.
    fn into_entry(self) -> Result<(String, Value)> {
        let Self { name, text, children } = self;
        let value = match (children.first(), text.trim()) {
            (Some((first, _)), _) if first == "_" => children.into_iter().map(|(_, item)| item).collect(),
            (Some(_), _) => {
                let mut keys = serde_json::Map::new();
                for (key, value) in children {
                    ensure!(!keys.contains_key(&key), "<{name:.60}> has <{key:.60}> twice: keep one");
                    keys.insert(key, value);
                }
                keys.into()
            }
            (None, "") => Value::Null,
            (None, text) if text.starts_with('"') || !text.contains(char::is_whitespace) => {
                text.trim_matches('"').into()
            }
            (None, text) => text.split_whitespace().collect(),
        };
        Ok((name, value))
    }
}
