//! Finds endpoints' [boards](super::format) among the descriptors in `/proc`, where the kernel keeps other users out.

use super::format::{NAME, NAME_STEM};
use crate::Error;
use rustix::fs::{Mode, OFlags};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The ids of this user's processes that have an endpoint, in order.
pub fn processes() -> Result<Vec<u32>, Error> {
    let user = rustix::process::geteuid().as_raw();
    let mut pids: Vec<u32> = (fs::read_dir("/proc").map_err(Error::cannot("list /proc"))?.flatten())
        .filter(|entry| entry.metadata().is_ok_and(|about| about.uid() == user))
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&pid| links_to_boards(pid).is_ok_and(|mut links| links.next().is_some()))
        .collect();
    pids.sort_unstable();
    Ok(pids)
}

/// The name of the board that a link in `/proc` leads to, if it leads to one.
fn board_name(link: &Path) -> Option<String> {
    let target = fs::read_link(link).ok()?;
    let name = target.to_str()?.strip_prefix("/memfd:")?.strip_suffix(" (deleted)")?;
    name.starts_with(NAME_STEM).then(|| name.into())
}

fn links_to_boards(pid: u32) -> io::Result<impl Iterator<Item = PathBuf>> {
    // A link's mode says how its file is open. Only the endpoint has a board open both ways, and no reader does.
    let is_own = |link: &Path| link.symlink_metadata().is_ok_and(|about| about.mode() & 0o600 == 0o600);
    let links = fs::read_dir(format!("/proc/{pid}/fd"))?.flatten().map(|entry| entry.path());
    Ok(links.filter(move |link| board_name(link).is_some() && is_own(link)))
}

/// By this path, a file that this process has open can be opened again.
pub(super) fn link_to(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Each board of a process, open for reading.
pub(super) fn open_boards(pid: u32) -> Result<Vec<File>, Error> {
    let open_all = || links_to_boards(pid)?.filter_map(|link| open_board(&link).transpose()).collect::<io::Result<_>>();
    open_all().map_err(|error| {
        let reason = match error.kind() {
            ErrorKind::NotFound => "there is no such process".into(),
            ErrorKind::PermissionDenied => "it is another user's, or has privileges that this one lacks".into(),
            _ => error.to_string(),
        };
        Error::cannot(format_args!("inspect process {pid}"))(io::Error::new(error.kind(), reason))
    })
}

/// `None` if the endpoint has just closed. Its number may be another file's by now, so that is held before it is opened.
fn open_board(link: &Path) -> io::Result<Option<File>> {
    let held = match rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
        Err(rustix::io::Errno::NOENT) => return Ok(None),
        outcome => outcome?,
    };
    match board_name(&link_to(&held)).as_deref() {
        Some(NAME) => File::open(link_to(&held)).map(Some),
        Some(other) => {
            let release = other[NAME_STEM.len()..].escape_debug();
            Err(io::Error::new(ErrorKind::Unsupported, format!("it runs Flitwire {release}; use that release's tools")))
        }
        None => Ok(None),
    }
}
