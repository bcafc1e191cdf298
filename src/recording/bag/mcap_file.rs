//! One MCAP file. With an index it is read in the order of time; without one, as after a power loss, from its start.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use mcap::records::{Record, op};
use mcap::sans_io::indexed_reader::{IndexedReadEvent, IndexedReader, IndexedReaderOptions, ReadOrder};
use mcap::sans_io::{LinearReadEvent, LinearReader, LinearReaderOptions};
use mcap::{Channel, MAGIC, McapError, Schema, Summary};

use super::{Ending, MAX_MESSAGE_MIB, Message, Topic, Visit};

const MAX_RECORD_BYTES: usize = MAX_MESSAGE_MIB << 20;

pub(super) fn topics(path: &Path) -> Result<(Vec<Topic>, Ending)> {
    let topic = |channel: &Channel, messages| Topic {
        name: channel.topic.clone(),
        kind: channel.schema.as_ref().map(|schema| schema.name.clone()).unwrap_or_default(),
        messages,
        serialization: channel.message_encoding.clone(),
    };
    let mut file = File::open(path)?;
    if let Some(Summary { stats: Some(stats), channels, .. }) = index(&mut file)
        && !stats.channel_message_counts.is_empty()
    {
        let count = |id| stats.channel_message_counts.get(id).copied().unwrap_or(0);
        return Ok((channels.iter().map(|(id, channel)| topic(channel, count(id))).collect(), Ending::Whole));
    }
    let mut topics = BTreeMap::new();
    let ending = scan(&mut file, 0, &mut Summary::default(), |channel, _, _| {
        topics.entry(channel.id).or_insert_with(|| topic(channel, 0)).messages += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok((topics.into_values().collect(), ending))
}

pub(super) fn read(path: &Path, names: &[&str], visit: &mut Visit) -> Result<Ending> {
    let mut offer =
        |channel: &Channel, log_time: u64, data: &[u8]| match names.iter().position(|name| *name == channel.topic) {
            Some(topic) => visit(Message { topic, time_ns: log_time.try_into().unwrap_or(i64::MAX), data }),
            None => Ok(ControlFlow::Continue(())),
        };
    let mut file = File::open(path)?;
    let Some(index) = index(&mut file) else {
        return scan(&mut file, 0, &mut Summary::default(), offer);
    };
    let options = IndexedReaderOptions::new().with_order(ReadOrder::LogTime).include_topics(names.iter().copied());
    let mut reader =
        IndexedReader::new_with_options(&index, options.with_record_length_limit(MAX_RECORD_BYTES)).map_err(explain)?;
    let mut chunk = Vec::new();
    while let Some(event) = reader.next_event() {
        match event.map_err(explain)? {
            IndexedReadEvent::ReadChunkRequest { offset, length } => {
                chunk.resize(length, 0);
                file.seek(SeekFrom::Start(offset))
                    .and_then(|_| file.read_exact(&mut chunk))
                    .context("its index is damaged")?;
                reader.insert_chunk_record_data(offset, &chunk).map_err(explain)?;
            }
            IndexedReadEvent::Message { header, data } => {
                let Some(channel) = index.channels.get(&header.channel_id) else { continue };
                if offer(channel, header.log_time, data)?.is_break() {
                    return Ok(Ending::Stopped);
                }
            }
        }
    }
    Ok(Ending::Whole)
}

/// The summary at the end of a file, if it is there and lists the chunks and channels.
fn index(file: &mut File) -> Option<Summary> {
    // The footer has an opcode, a length, the summary's start, another offset and a checksum.
    let mut tail = [0; 1 + 8 + 8 + 8 + 4 + MAGIC.len()];
    file.seek(SeekFrom::End(-(tail.len() as i64))).and_then(|_| file.read_exact(&mut tail)).ok()?;
    let start = u64::from_le_bytes(*tail[9..].first_chunk()?);
    if tail[0] != op::FOOTER || !tail.ends_with(MAGIC) || start == 0 {
        return None;
    }
    let mut summary = Summary::default();
    let ending = scan(file, start, &mut summary, |_, _, _| Ok(ControlFlow::Break(()))).ok()?;
    (ending == Ending::Whole && !summary.chunk_indexes.is_empty() && !summary.channels.is_empty()).then_some(summary)
}

/// Visits every whole message from `start` on, in the order of the file, and gathers the other records in `summary`.
/// The library's own message and summary readers would parse each record before its lengths could be checked.
fn scan(
    file: &mut File,
    start: u64,
    summary: &mut Summary,
    mut visit: impl FnMut(&Channel, u64, &[u8]) -> Result<ControlFlow<()>>,
) -> Result<Ending> {
    const READ_BYTES: usize = 1 << 16;
    file.seek(SeekFrom::Start(start))?;
    let options = LinearReaderOptions::default().with_skip_start_magic(start > 0);
    let mut reader = LinearReader::new_with_options(options.with_record_length_limit(MAX_RECORD_BYTES));
    while let Some(event) = reader.next_event() {
        match event {
            Ok(LinearReadEvent::ReadRequest(_)) => {
                let got = file.read(reader.insert(READ_BYTES))?;
                reader.notify_read(got);
            }
            Ok(LinearReadEvent::Record { opcode, data }) => match parse(opcode, data) {
                Some(Record::Message { header, data }) => {
                    let Some(channel) = summary.channels.get(&header.channel_id) else { return Ok(Ending::CutOff) };
                    if visit(channel, header.log_time, &data)?.is_break() {
                        return Ok(Ending::Stopped);
                    }
                }
                record => {
                    if record.and_then(|record| gather(record, summary)).is_none() {
                        return Ok(Ending::CutOff);
                    }
                }
            },
            Err(
                error @ (McapError::RecordTooLarge { .. }
                | McapError::ChunkTooLarge(_)
                | McapError::UnsupportedCompression(_)),
            ) => {
                return Err(explain(error));
            }
            Err(error) => {
                ensure!(!matches!(error, McapError::BadMagic), "it is not an MCAP file");
                return Ok(Ending::CutOff);
            }
        }
    }
    Ok(Ending::Whole)
}

/// A record, unless it is damaged. One of a kind that is not needed stays unparsed.
/// The library reserves the up to 4 GiB that a string claims before it reads it, so each must first be seen to fit.
fn parse(opcode: u8, body: &[u8]) -> Option<Record<'_>> {
    match opcode {
        op::SCHEMA => {
            let (_name, rest) = split_sized(body.get(2..)?)?;
            let _encoding = split_sized(rest)?;
        }
        op::CHANNEL => {
            let (_topic, rest) = split_sized(body.get(4..)?)?;
            let (_encoding, rest) = split_sized(rest)?;
            let (mut metadata, _) = split_sized(rest)?;
            while !metadata.is_empty() {
                let (_key, rest) = split_sized(metadata)?;
                (_, metadata) = split_sized(rest)?;
            }
        }
        op::CHUNK_INDEX => {
            // The library reads whole entries of ten bytes: a part of one would shift where it finds the string.
            let (_, rest) = split_sized(body.get(32..)?).filter(|(offsets, _)| offsets.len() % 10 == 0)?;
            let _compression = split_sized(rest.get(8..)?)?;
        }
        op::MESSAGE | op::STATISTICS => {}
        _ => return Some(Record::Unknown { opcode, data: body.into() }),
    }
    mcap::parse_record(opcode, body).ok()
}

/// The field that starts with its own length, and what follows it.
fn split_sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}

/// Adds a record to the summary. It fails on a channel whose schema has not come before it.
fn gather(record: Record, summary: &mut Summary) -> Option<()> {
    match record {
        Record::Schema { header, data } => {
            let (id, name, encoding) = (header.id, header.name, header.encoding);
            let schema = || Arc::new(Schema { id, name, encoding, data: data.into_owned().into() });
            summary.schemas.entry(id).or_insert_with(schema);
        }
        Record::Channel(mcap::records::Channel { id, schema_id, topic, message_encoding, metadata }) => {
            let schema = if schema_id == 0 { None } else { Some(summary.schemas.get(&schema_id)?.clone()) };
            let channel = || Arc::new(Channel { id, topic, schema, message_encoding, metadata });
            summary.channels.entry(id).or_insert_with(channel);
        }
        Record::ChunkIndex(index) => summary.chunk_indexes.push(index),
        Record::Statistics(stats) => summary.stats = Some(stats),
        _ => {}
    }
    Some(())
}

fn explain(error: McapError) -> anyhow::Error {
    match error {
        McapError::RecordTooLarge { .. } | McapError::ChunkTooLarge(_) => {
            anyhow!(
                "it has a message or a chunk beyond the limit of {MAX_MESSAGE_MIB} MiB: write it with smaller chunks"
            )
        }
        error => anyhow!("it is damaged ({error}): try `mcap recover`"),
    }
}
