//! Gives a command under bubblewrap a network of its own.
//!
//! A socket belongs to the namespace in which it was made. So Rondo's own program starts first in the sandbox, opens
//! the listeners there, hands them out over a Unix socket, and then becomes the command.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use tokio::io::Interest;

use super::proxy::{self, Proxy};
use crate::confine::NetworkRules;

/// The hidden command that calls [`enter`].
pub const ENTER_COMMAND: &str = "__enter";
/// Where the sandbox finds the socket. Its `/dev` is its own, whatever else is mounted.
const SOCKET_INSIDE: &str = "/dev/rondo-network";
/// The first choice for the proxy's port: above those that the kernel gives out, and no common service's.
const PROXY_PORT: u16 = 61_080;

/// The socket through which a sandbox hands out its listeners.
pub(super) struct Door {
    listener: UnixListener,
    path: PathBuf,
    pub proxy_port: u16,
    forwarded: BTreeSet<u16>,
}

impl Door {
    pub fn open(folder: &Path, forwarded: BTreeSet<u16>) -> io::Result<Self> {
        let free = (PROXY_PORT..=u16::MAX).find(|port| !forwarded.contains(port));
        let path = folder.join("network");
        let listener = UnixListener::bind(&path)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, path, proxy_port: free.ok_or(io::ErrorKind::AddrInUse)?, forwarded })
    }

    pub fn network_rules(&self) -> NetworkRules {
        let mut bubblewrap_arguments: Vec<OsString> =
            vec!["--unshare-net".into(), "--ro-bind".into(), self.path.clone().into(), SOCKET_INSIDE.into()];
        if rustix::process::geteuid().is_root() {
            bubblewrap_arguments.extend(["--cap-add".into(), "CAP_NET_BIND_SERVICE".into()]);
        }
        let ports: Vec<_> = [&self.proxy_port].into_iter().chain(&self.forwarded).map(u16::to_string).collect();
        let wrapper_arguments = vec![ENTER_COMMAND.into(), ports.join(",").into(), "--".into()];
        NetworkRules { bubblewrap_arguments, wrapper_arguments, tcp_ports: None }
    }

    /// Serves the listeners of each sandbox that enters. A call of git starts one for each hook.
    pub async fn take_listeners(self, proxy: Arc<Proxy>) -> io::Result<()> {
        let door = tokio::net::UnixListener::from_std(self.listener)?;
        loop {
            let (stream, _) = door.accept().await?;
            while let Some(descriptor) = stream.async_io(Interest::READABLE, || receive(&stream)).await? {
                // The confined program can knock too, and gains no port by it.
                let listener = TcpListener::from(descriptor);
                let port = listener.local_addr()?.port();
                if port == self.proxy_port {
                    Arc::clone(&proxy).serve(listener)?;
                } else if self.forwarded.contains(&port) {
                    proxy::forward(listener, port)?;
                }
            }
        }
    }
}

/// Runs inside the sandbox: hands out listeners on `ports`, and becomes `command`.
pub fn enter(ports: &[u16], mut command: Command) -> io::Result<Infallible> {
    let door = UnixStream::connect(SOCKET_INSIDE)?;
    for &port in ports {
        let [v4, v6] = proxy::loopback(port);
        match TcpListener::bind(v4) {
            Ok(listener) => hand_out(&door, &listener)?,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                eprintln!("rondo: port {port} is not forwarded into the sandbox, since only root may listen on it");
            }
            Err(error) => return Err(error),
        }
        // The kernel may have no IPv6.
        if let Ok(listener) = TcpListener::bind(v6) {
            hand_out(&door, &listener)?;
        }
    }
    drop(door);
    Err(command.exec())
}

fn hand_out(door: &UnixStream, listener: &TcpListener) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let descriptors = [listener.as_fd()];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(door, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// The next descriptor, or `None` after the last.
fn receive(stream: &impl AsFd) -> io::Result<Option<OwnedFd>> {
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    }))
}
