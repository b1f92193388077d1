//! A server that says what it was asked. It also answers as a proxy, in the name of every host.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::Project;

/// Stops when dropped. Inside a tunnel it is the far end too.
pub struct EchoServer {
    port: u16,
    requests: Arc<Mutex<Vec<Seen>>>,
    is_stopped: Arc<AtomicBool>,
}

struct Seen {
    target: String,
    /// By their names in lower case.
    headers: BTreeMap<String, String>,
}

impl EchoServer {
    pub fn start() -> Self {
        Self::serve(None)
    }

    /// One that passes all for `http://model.test` on to the server on loopback at `url`.
    pub fn in_front_of(url: &str) -> Self {
        Self::serve(url.rsplit(':').next().and_then(|port| port.parse().ok()))
    }

    fn serve(model_port: Option<u16>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let port = listener.local_addr().expect("a bound address").port();
        let server = Self { port, requests: Arc::default(), is_stopped: Arc::default() };
        let (requests, is_stopped) = (server.requests.clone(), server.is_stopped.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !is_stopped.load(Ordering::SeqCst)) {
                let requests = requests.clone();
                thread::spawn(move || answer(&stream, &requests, model_port));
            }
        });
        server
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// What each request has asked for: a path, a whole address, or the `HOST:PORT` of a tunnel.
    pub fn targets(&self) -> Vec<String> {
        self.requests.lock().unwrap().iter().map(|seen| seen.target.clone()).collect()
    }

    /// What each request had for the header with this name, which is in lower case.
    pub fn header_of_each(&self, name: &str) -> Vec<Option<String>> {
        self.requests.lock().unwrap().iter().map(|seen| seen.headers.get(name).cloned()).collect()
    }
}

impl Drop for EchoServer {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// Answers one request with `METHOD TARGET BODY`, after opening any tunnel that is asked for. TLS is hung up on.
fn answer(mut stream: &TcpStream, requests: &Mutex<Vec<Seen>>, model_port: Option<u16>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    while reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let [method, target, ..] = head[0].split(' ').collect::<Vec<_>>()[..] else { break };
        let pairs = head.iter().skip(1).filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> = pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        if let Some(port) = model_port.filter(|_| target.trim_start_matches("http://").starts_with("model.test")) {
            requests.lock().unwrap().push(Seen { target: target.into(), headers });
            let mut model = TcpStream::connect(("127.0.0.1", port))?;
            match method {
                "CONNECT" => stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
                _ => write!(model, "{}\r\n\r\n", head.join("\r\n"))?,
            }
            let (mut from_model, mut to_client) = (model.try_clone()?, stream.try_clone()?);
            thread::spawn(move || {
                io::copy(&mut from_model, &mut to_client).and_then(|_| to_client.shutdown(Shutdown::Write))
            });
            return io::copy(&mut reader, &mut model).and_then(|_| model.shutdown(Shutdown::Write));
        }
        let mut body = String::new();
        if headers.contains_key("transfer-encoding") {
            let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            body = lines.skip(1).step_by(2).collect();
        } else if let Some(length) = headers.get("content-length").and_then(|length| length.parse().ok()) {
            reader.by_ref().take(length).read_to_string(&mut body)?;
        }
        requests.lock().unwrap().push(Seen { target: target.into(), headers });
        if method != "CONNECT" {
            let said = format!("{method} {target} {body}\n");
            return write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{said}", said.len());
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    Ok(())
}

impl Project {
    /// Confines the project's commands, behind a proxy of the user's that stands for all other hosts.
    pub fn confine_behind(&self, proxy: &EchoServer) {
        self.config("execution.sandbox = 'auto'");
        for name in ["http_proxy", "https_proxy"] {
            self.export(name, &format!("http://me:proxy-password@127.0.0.1:{}", proxy.port));
        }
        self.export("no_proxy", "127.0.0.1");
    }
}
