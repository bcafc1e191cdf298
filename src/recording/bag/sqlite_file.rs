//! One SQLite file of a bag.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use rusqlite::ffi::SQLITE_IOERR_SHORT_READ;
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{Ending, MAX_MESSAGE_MIB, Message, Topic, Visit};

pub(super) fn topics(path: &Path) -> Result<(Vec<Topic>, Ending)> {
    let Some(database) = Database::open(path)? else { return Ok((Vec::new(), Ending::CutOff)) };
    let mut topics = database.topics()?;
    let mut query = database.connection.prepare("SELECT topic_id FROM messages")?;
    for id in query.query_map([], |row| row.get(0))?.map_while(Result::ok) {
        topics.entry(id).and_modify(|topic| topic.messages += 1);
    }
    Ok((topics.into_values().collect(), database.ending()))
}

pub(super) fn read(path: &Path, names: &[&str], visit: &mut Visit) -> Result<Ending> {
    let Some(database) = Database::open(path)? else { return Ok(Ending::CutOff) };
    let wanted = |(id, topic): (i64, Topic)| Some((id, names.iter().position(|name| *name == topic.name)?));
    let places: BTreeMap<_, _> = database.topics()?.into_iter().filter_map(wanted).collect();
    let ids: Vec<_> = places.keys().map(i64::to_string).collect();
    // The index of a cut-off file may be gone. Its rows are in the order of their arrival.
    let order = if database.is_cut_off { "id" } else { "timestamp, id" };
    let text = format!(
        "SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({}) ORDER BY {order}",
        ids.join(",")
    );
    let mut query = database.connection.prepare(&text)?;
    let mut rows = query.query([])?;
    loop {
        let row = match rows.next() {
            Ok(Some(row)) => row,
            Ok(None) => return Ok(database.ending()),
            Err(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseCorrupt) => return Ok(Ending::CutOff),
                // The file ends inside a page.
                _ if error.sqlite_error().is_some_and(|error| error.extended_code.get() == SQLITE_IOERR_SHORT_READ) => {
                    return Ok(Ending::CutOff);
                }
                Some(ErrorCode::TooBig) => bail!("it has a message beyond the limit of {MAX_MESSAGE_MIB} MiB"),
                _ => return Err(error.into()),
            },
        };
        let Some(&topic) = places.get(&row.get(0)?) else { continue };
        if visit(Message { topic, time_ns: row.get(1)?, data: row.get_ref(2)?.as_blob()? })?.is_break() {
            return Ok(Ending::Stopped);
        }
    }
}

struct Database {
    connection: Connection,
    /// It is shorter than its header says.
    is_cut_off: bool,
}

impl Database {
    /// `None` for a file that was made and never written to, or cut off before its topics.
    fn open(path: &Path) -> Result<Option<Self>> {
        let bytes = path.metadata()?.len();
        if bytes == 0 {
            return Ok(None);
        }
        // Unless a write-ahead log holds the last messages, `immutable` keeps SQLite from writing beside the file.
        let has_log = path.with_extension("db3-wal").exists();
        let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection =
            Connection::open_with_flags(format!("file:{escaped}?immutable={}", u8::from(!has_log)), flags)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, (MAX_MESSAGE_MIB << 20) as i32)?;
        let error = connection.prepare("SELECT id FROM messages").err();
        let is_cut_off =
            error.as_ref().is_some_and(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt));
        if is_cut_off {
            // Besides what its name says, this makes SQLite read a file that is too short.
            connection.pragma_update(None, "writable_schema", true)?;
        } else if let Some(error) = error {
            bail!("it is not the SQLite file of a bag: {error}");
        }
        // SQLite counts a part of the last page as a whole one.
        let page_bytes: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
        let database = Self { connection, is_cut_off: is_cut_off || !bytes.is_multiple_of(page_bytes.into()) };
        Ok((!database.is_cut_off || database.topics().is_ok()).then_some(database))
    }

    fn ending(&self) -> Ending {
        if self.is_cut_off { Ending::CutOff } else { Ending::Whole }
    }

    fn topics(&self) -> Result<BTreeMap<i64, Topic>> {
        let mut query = self.connection.prepare("SELECT id, name, type, serialization_format FROM topics")?;
        let rows = query.query_map([], |row| {
            let serialization = row.get::<_, Option<String>>(3)?.unwrap_or("cdr".into());
            Ok((row.get(0)?, Topic { name: row.get(1)?, kind: row.get(2)?, messages: 0, serialization }))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}
