//! One MCAP file. With an index it is read in the order of time; without one, as after a power loss, from its start.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use mcap::sans_io::indexed_reader::{IndexedReadEvent, IndexedReader, IndexedReaderOptions, ReadOrder};
use mcap::sans_io::{
    LinearReaderOptions, MessageReadEvent, MessageReader, SummaryReadEvent, SummaryReader, SummaryReaderOptions,
};
use mcap::{Channel, McapError, Summary};

use super::{Ending, MAX_MESSAGE_MIB, Message, Topic, Visit};

const MAX_RECORD_BYTES: usize = MAX_MESSAGE_MIB << 20;

pub(super) fn topics(path: &Path) -> Result<Vec<Topic>> {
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
        return Ok(channels.iter().map(|(id, channel)| topic(channel, count(id))).collect());
    }
    let mut topics = BTreeMap::new();
    scan(file, |message| {
        topics.entry(message.channel.id).or_insert_with(|| topic(&message.channel, 0)).messages += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(topics.into_values().collect())
}

pub(super) fn read(path: &Path, names: &[&str], visit: &mut Visit) -> Result<Ending> {
    let mut offer =
        |channel: &Channel, log_time: u64, data: &[u8]| match names.iter().position(|name| *name == channel.topic) {
            Some(topic) => visit(Message { topic, time_ns: log_time.try_into().unwrap_or(i64::MAX), data }),
            None => Ok(ControlFlow::Continue(())),
        };
    let mut file = File::open(path)?;
    let Some(index) = index(&mut file) else {
        return scan(file, |message| offer(&message.channel, message.log_time, &message.data));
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
    let options = SummaryReaderOptions::default().with_file_size(file.metadata().ok()?.len());
    let mut reader = SummaryReader::new_with_options(options.with_record_length_limit(MAX_RECORD_BYTES));
    let mut file = BufReader::new(file);
    while let Some(event) = reader.next_event() {
        match event.ok()? {
            SummaryReadEvent::ReadRequest(wanted) => {
                let got = file.read(reader.insert(wanted)).ok()?;
                reader.notify_read(got);
            }
            SummaryReadEvent::SeekRequest(to) => reader.notify_seeked(file.seek(to).ok()?),
        }
    }
    reader.finish().filter(|summary| !summary.chunk_indexes.is_empty() && !summary.channels.is_empty())
}

/// Visits every whole message, in the order of the file.
fn scan(mut file: File, mut visit: impl FnMut(mcap::Message) -> Result<ControlFlow<()>>) -> Result<Ending> {
    const READ_BYTES: usize = 1 << 16;
    file.rewind()?;
    let mut reader =
        MessageReader::new_with_options(LinearReaderOptions::default().with_record_length_limit(MAX_RECORD_BYTES));
    while let Some(event) = reader.next_event() {
        match event {
            Ok(MessageReadEvent::ReadRequest(_)) => {
                let got = file.read(reader.insert(READ_BYTES))?;
                reader.notify_read(got);
            }
            Ok(MessageReadEvent::Message(message)) => {
                if visit(message)?.is_break() {
                    return Ok(Ending::Stopped);
                }
            }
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
