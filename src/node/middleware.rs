//! Why the middleware may lose images, going by what this process has of it and not by what it was told to use.

use std::fs;
use std::path::{Path, PathBuf};

const MIB: u64 = 1 << 20;
/// The segment that `config/fastdds.xml` gives a publisher.
const PROFILE_SEGMENT: u64 = 128 * MIB;
/// Fast DDS's default segment has half a MiB, so one of this size comes from a profile for images.
const LARGE_SEGMENT: u64 = 8 * MIB;
const SHARED_MEMORY: &str = "/dev/shm";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Vendor {
    FastDds,
    CycloneDds,
    Zenoh,
    Other,
}

/// A shared-memory segment of Fast DDS: one of the process's own, or a sender's.
#[derive(Debug)]
struct Segment {
    bytes: u64,
    is_own: bool,
}

/// What a process has mapped into its memory.
#[derive(Debug)]
struct Mappings {
    vendor: Vendor,
    segments: Vec<Segment>,
}

impl Mappings {
    fn of_this_process() -> Self {
        let descriptors = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        let open_files: Vec<_> = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok()).collect();
        Self::parse(&String::from_utf8_lossy(&fs::read("/proc/self/maps").unwrap_or_default()), &open_files)
    }

    fn parse(maps: &str, open_files: &[PathBuf]) -> Self {
        let libraries = [
            ("librmw_fastrtps", Vendor::FastDds),
            ("librmw_cyclonedds", Vendor::CycloneDds),
            ("librmw_zenoh", Vendor::Zenoh),
        ];
        let vendor = libraries.into_iter().find(|(name, _)| maps.contains(name)).map_or(Vendor::Other, |(_, it)| it);
        let segment = |line: &str| {
            let (_, file) = line.split_once(" /dev/shm/")?;
            let id = file.strip_prefix("fastrtps_").or(file.strip_prefix("fastdds_"))?;
            let (start, end) = line.split_once(' ')?.0.split_once('-')?;
            let bytes = u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?;
            // Only its owner keeps a segment's exclusive lock open. The order of mapping cannot tell, since a
            // driver that already runs is found while the node is still being created.
            let is_own = open_files.contains(&Path::new(SHARED_MEMORY).join(format!("{file}_el")));
            (!id.starts_with("port")).then_some(Segment { bytes, is_own })
        };
        Self { vendor, segments: maps.lines().filter_map(segment).collect() }
    }
}

/// Completes "images did not arrive: ...".
pub(super) fn advice_on_loss() -> String {
    let free_bytes = rustix::fs::statvfs(SHARED_MEMORY).map_or(0, |space| space.f_bavail * space.f_frsize);
    advice(&Mappings::of_this_process(), free_bytes)
}

fn advice(now: &Mappings, free_bytes: u64) -> String {
    let senders_bytes = now.segments.iter().filter(|segment| !segment.is_own).map(|segment| segment.bytes).max();
    let advice = match now.vendor {
        Vendor::CycloneDds => {
            "Cyclone DDS needs a larger socket buffer for large images, so raise net.core.rmem_max and its \
                 SocketReceiveBufferSize"
        }
        Vendor::Zenoh => "Zenoh drops large images under load, so turn on its shared memory, at both ends",
        Vendor::Other => "large images need larger buffers than a middleware has by default",
        Vendor::FastDds if senders_bytes >= Some(LARGE_SEGMENT) => {
            "a large shared-memory buffer is in use, so check that the driver sends them all, and the load on the CPU"
        }
        Vendor::FastDds if free_bytes < PROFILE_SEGMENT => {
            return format!(
                "{SHARED_MEMORY} has {} MiB free, and a publisher of large images needs {} there, so clear it or, \
                     in Docker, use --ipc=host or raise --shm-size (docs/middleware.md)",
                free_bytes / MIB,
                PROFILE_SEGMENT / MIB
            );
        }
        Vendor::FastDds if now.segments.is_empty() => {
            "this node has no shared-memory transport, as under a UDP-only profile, so start it without \
                 FASTRTPS_DEFAULT_PROFILES_FILE and FASTDDS_BUILTIN_TRANSPORTS"
        }
        Vendor::FastDds if senders_bytes.is_none() => {
            "no publisher shares memory with this node, so check that theirs has its host, /dev/shm and user, and no \
                 UDP-only profile"
        }
        Vendor::FastDds => {
            "large images need a larger DDS buffer, so start their publisher with FASTRTPS_DEFAULT_PROFILES_FILE \
                 set to rigodom's config/fastdds.xml"
        }
    };
    format!("{advice} (docs/middleware.md)")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mappings(library: &str, own: &[(&str, u64)], senders: &[(&str, u64)]) -> Mappings {
        let line = |file: &str, bytes: u64| {
            format!("7f00000000-{:x} rw-s 00000000 00:1c 12    {file}\n", 0x7f00000000 + bytes)
        };
        let segments = senders.iter().chain(own).map(|(name, bytes)| line(&format!("/dev/shm/{name}"), *bytes));
        let maps: String = segments.chain([line(&format!("/opt/ros/lib/{library}.so"), MIB)]).collect();
        let locks: Vec<_> = own.iter().map(|(name, _)| format!("/dev/shm/{name}_el").into()).collect();
        Mappings::parse(&maps, &locks)
    }

    #[test]
    fn the_profile_is_advised_only_where_it_is_missing_and_would_help() {
        let (own, port) = (("fastrtps_0a", MIB / 2), ("fastrtps_port7411", 9 * MIB));
        let (small, large) = (("fastrtps_0b", MIB / 2), ("fastdds_0c", PROFILE_SEGMENT));
        let fast = "librmw_fastrtps_cpp";
        for (library, own, senders, free_mib, words) in [
            (fast, &[own][..], &[small, port][..], 4000, "config/fastdds.xml"),
            (fast, &[large], &[small], 4000, "config/fastdds.xml"),
            (fast, &[own], &[large], 4000, "check that the driver sends them all"),
            (fast, &[own], &[large], 10, "check that the driver sends them all"),
            (fast, &[own], &[], 63, "/dev/shm has 63 MiB free"),
            (fast, &[], &[], 0, "/dev/shm has 0 MiB free"),
            (fast, &[], &[], 4000, "this node has no shared-memory transport"),
            (fast, &[own], &[port], 4000, "no publisher shares memory"),
            ("librmw_cyclonedds_cpp", &[], &[], 0, "net.core.rmem_max"),
            ("librmw_zenoh_cpp", &[], &[], 0, "Zenoh"),
        ] {
            let advice = advice(&mappings(library, own, senders), free_mib * MIB);
            assert!(advice.contains(words), "{advice}");
            assert_eq!(advice.contains("config/fastdds.xml"), words == "config/fastdds.xml", "{advice}");
        }
    }
}
