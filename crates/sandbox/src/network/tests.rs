use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use hyper::Uri;
use rondo_spec::config::{Destination, HostName};
use rondo_testkit::EchoServer;

use super::*;

/// Allows the names that begin with `open`, and notes all that it is told.
#[derive(Default)]
struct Notes(Mutex<Vec<String>>);

impl Ledger for Notes {
    fn allows(&self, to: &Destination) -> bool {
        to.host.as_str().starts_with("open")
    }

    fn reached(&self, host: &HostName) {
        self.0.lock().unwrap().push(format!("reached {host}"));
    }

    fn refused(&self, refusal: &Refusal) {
        self.0.lock().unwrap().push(format!("refused {}{}", refusal.to, if refusal.is_local { " local" } else { "" }));
    }
}

fn rules(hosts: &[&str], ports: &[u16], notes: &Arc<Notes>) -> Rules {
    Rules {
        hosts: hosts.iter().map(|host| host.parse().unwrap()).collect(),
        ports: ports.into(),
        ledger: notes.clone(),
    }
}

/// A command's view of its proxy.
struct Client {
    network: Network,
    command: Command,
    notes: Arc<Notes>,
}

impl Client {
    fn new(hosts: &[&str], ports: &[u16], variables: &[(&str, &str)]) -> Self {
        let (mut command, notes) = (Command::new("true"), Arc::default());
        command.envs(variables.iter().copied());
        Self { network: Network::on_loopback(rules(hosts, ports, &notes), &mut command).unwrap(), command, notes }
    }

    /// Behind a proxy of the user's, which stands for every host.
    fn behind(proxy: &EchoServer, hosts: &[&str]) -> Self {
        let url = format!("http://me:p%40ss@127.0.0.1:{}", proxy.port());
        Self::new(hosts, &[], &[("HTTP_PROXY", &url), ("https_proxy", &url)])
    }

    /// The proxy's address, and the header that its password makes.
    fn proxy(&self) -> (String, String) {
        let found = variables::users_proxy(&self.command).intercept(&Uri::from_static("http://any")).unwrap();
        let header = format!("Proxy-Authorization: {}", found.basic_auth().unwrap().to_str().unwrap());
        (found.uri().authority().unwrap().to_string(), header)
    }

    /// Sends a request that begins with `start`, and gives all that comes back.
    fn send(&self, start: &str, rest: &str) -> String {
        let (address, header) = self.proxy();
        exchange(&address, &format!("{start} HTTP/1.1\r\n{header}\r\n{rest}"))
    }

    fn get(&self, url: &str) -> String {
        self.send(&format!("GET {url}"), "Connection: close\r\n\r\n")
    }

    /// Asks for `/inside` through a tunnel.
    fn tunnel(&self, to: &str) -> String {
        self.send(&format!("CONNECT {to}"), "\r\nGET /inside HTTP/1.1\r\nConnection: close\r\n\r\n")
    }

    fn notes(&self) -> Vec<String> {
        self.notes.0.lock().unwrap().clone()
    }
}

fn exchange(address: &str, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn only_allowed_hosts_are_reached_and_each_refusal_names_its_remedy() {
    let outside = EchoServer::start();
    let client = Client::behind(&outside, &["*.named.test"]);
    assert!(client.get("http://a.named.test/x?y").contains("GET http://a.named.test/x?y"));
    assert!(client.tunnel("OPEN.test.:443").contains("GET /inside"));
    for answer in [client.get("http://other.test/"), client.tunnel("other.test:443")] {
        assert!(
            answer.starts_with("HTTP/1.1 403 the sandbox refused other.test; `rondo allow other.test`"),
            "{answer}"
        );
    }
    assert_eq!(client.notes(), ["reached open.test", "refused other.test:80", "refused other.test:443"]);
    assert_eq!(outside.targets(), ["http://a.named.test/x?y", "open.test:443", "/inside"]);
}

#[test]
fn the_users_proxy_gets_its_credentials_and_the_command_does_not() {
    let outside = EchoServer::start();
    let client = Client::behind(&outside, &["named.test"]);
    client.get("http://named.test/");
    client.tunnel("named.test:443");
    let users = Some("Basic bWU6cEBzcw==".to_owned());
    assert_eq!(outside.header_of_each("proxy-authorization"), [users.clone(), users, None]);
    assert!(!format!("{:?}", client.command).contains("p%40ss"));
}

#[test]
fn each_request_on_one_connection_is_judged_by_its_address_and_not_by_its_host_header() {
    let outside = EchoServer::start();
    let client = Client::behind(&outside, &["named.test"]);
    let second = format!("GET http://other.test/ HTTP/1.1\r\n{}\r\nConnection: close\r\n\r\n", client.proxy().1);
    let rest = format!("Host: other.test\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n{second}");
    let answer = client.send("POST http://named.test/", &rest);
    assert!(answer.contains("POST http://named.test/ body") && answer.contains("HTTP/1.1 403"), "{answer}");
    assert_eq!(outside.header_of_each("host"), [Some("named.test".into())]);
}

#[test]
fn a_service_of_this_machine_is_reached_only_by_its_port_and_never_through_the_users_proxy() {
    let (allowed, endpoint, other, outside) =
        (EchoServer::start(), EchoServer::start(), EchoServer::start(), EchoServer::start());
    let named = format!("localhost:{}", endpoint.port());
    let client = Client::new(&[&named], &[allowed.port()], &[("HTTP_PROXY", &outside.url())]);
    assert!(client.get(&format!("{}/a", allowed.url())).contains("GET /a"));
    assert!(client.tunnel(&named).contains("GET /inside"));
    for host in ["127.0.0.1", "localhost", "open.localhost", "0x7f.1", "0.0.0.0", "[::ffff:127.0.0.1]"] {
        let answer = client.tunnel(&format!("{host}:{}", other.port()));
        assert!(answer.starts_with("HTTP/1.1 403") && answer.contains("allow_ports"), "{host}: {answer}");
    }
    assert!(other.targets().is_empty() && outside.targets().is_empty());
    assert_eq!(allowed.header_of_each("proxy-authorization"), [None]);
}

#[test]
fn an_allowed_name_may_not_lead_to_a_local_address_unless_that_service_was_named() {
    let rules = rules(&["name.test", "*.wide.test:80", "service.test:8080"], &[5432], &Arc::default());
    let may_dial = |host: &str, port, address: &str| {
        rules.may_dial(&Destination { host: host.parse().unwrap(), port }, address.parse().unwrap())
    };
    for address in ["127.0.0.1", "127.8.0.1", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1", "169.254.0.9", "fe80::1"] {
        assert!(!may_dial("name.test", 80, address) && !may_dial("a.wide.test", 80, address), "{address}");
    }
    assert!(may_dial("name.test", 80, "10.0.0.1") && may_dial("service.test", 8080, "127.0.0.1"));
    assert!(may_dial("name.test", 5432, "127.0.0.1") && !may_dial("name.test", 5432, "169.254.0.9"));
}

#[test]
fn no_proxy_is_honoured() {
    let mut command = Command::new("true");
    command.envs([("HTTPS_PROXY", "proxy.test:3128"), ("no_proxy", ".inner.test,10.0.0.0/8")]);
    let is_proxied = |url| variables::users_proxy(&command).intercept(&Uri::from_static(url)).is_some();
    assert!(is_proxied("https://a.test") && !is_proxied("https://a.inner.test") && !is_proxied("https://10.1.2.3"));
}

#[test]
fn a_bad_request_or_an_unusable_proxy_gets_a_clear_answer() {
    let client = Client::new(&["named.test"], &[], &[("HTTPS_PROXY", "socks5://me:secret@127.0.0.1:1")]);
    for target in ["/", "https://named.test/", "http://a;b/", "ftp://named.test/"] {
        assert!(client.get(target).starts_with("HTTP/1.1 400"), "{target}");
    }
    assert!(client.tunnel("named.test\0.other.test:443").starts_with("HTTP/1.1 400"));
    let answer = client.tunnel("named.test:443");
    assert!(
        answer.starts_with("HTTP/1.1 502") && answer.contains("network = ") && !answer.contains("secret"),
        "{answer}"
    );
    assert!(client.notes().is_empty());
}

#[test]
fn the_proxy_serves_only_its_own_command_and_ends_with_it() {
    let outside = EchoServer::start();
    let client = Client::behind(&outside, &["named.test"]);
    let (address, header) = client.proxy();
    let stranger = exchange(&address, "GET http://named.test/ HTTP/1.1\r\nConnection: close\r\n\r\n");
    assert!(stranger.starts_with("HTTP/1.1 407") && outside.targets().is_empty(), "{stranger}");

    let mut tunnel = BufReader::new(TcpStream::connect(&address).unwrap());
    write!(tunnel.get_mut(), "CONNECT named.test:443 HTTP/1.1\r\n{header}\r\n\r\n").unwrap();
    let mut status = String::new();
    tunnel.read_line(&mut status).unwrap();
    assert!(status.starts_with("HTTP/1.1 200"), "{status}");
    drop(client);
    tunnel.read_to_string(&mut status).unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn under_landlock_a_later_server_is_within_reach_and_an_earlier_one_is_not() {
    let listen = || TcpListener::bind("127.0.0.1:0").unwrap();
    let port = |listener: &TcpListener| listener.local_addr().unwrap().port();
    let (earlier, allowed) = (listen(), listen());
    let client = Client::new(&[], &[port(&allowed)], &[]);
    let is_open = |port: u16| client.network.rules.tcp_ports.iter().flatten().any(|range| range.contains(&port));
    assert!(is_open(port(&allowed)) && !is_open(port(&earlier)) && !is_open(443));
    // Another test may give up a port meanwhile, which one of these then gets.
    let later: Vec<_> = (0..20).map(|_| listen()).collect();
    assert!(later.iter().filter(|listener| is_open(port(listener))).count() >= 18);
}
