//! Templates and conditions, from source to value.

use std::cell::RefCell;

use serde_json::json;

use super::*;
use crate::withheld::Strength;

/// A run in which `build` and `my-step` completed and `lint` was skipped.
struct World {
    input: Arc<Value>,
    item: Option<Value>,
    fetched: RefCell<Vec<String>>,
}

impl Bindings for World {
    fn input(&self) -> Result<Arc<Value>, ExprError> {
        self.fetched.borrow_mut().push("input".into());
        Ok(self.input.clone())
    }

    fn step(&self, id: &str, field: StepField) -> Result<Option<Arc<Value>>, ExprError> {
        self.fetched.borrow_mut().push(id.into());
        let value = match (id, field) {
            ("broken", _) => return Err(ExprError("the blob is gone".into())),
            ("build" | "my-step", StepField::Output) => json!({"sha": "007", "files": ["a", "b"], "out": "ok\n"}),
            ("build", StepField::Status) => json!("completed"),
            ("lint", StepField::Status) => json!("skipped"),
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(value)))
    }

    fn item(&self) -> Result<Option<Arc<Value>>, ExprError> {
        Ok(self.item.clone().map(Arc::new))
    }

    fn iteration(&self) -> Option<u32> {
        self.item.as_ref().map(|_| 1)
    }

    fn run_id(&self) -> &str {
        "r1"
    }

    fn masks(&self) -> Option<Masks> {
        Some(Masks::of("store"))
    }
}

fn mask_of(store: &str) -> String {
    Masks::of(store).mask(Strength::Real, "0123456789ab")
}

fn world() -> World {
    let input = json!({
        "n": 3, "seven": "7", "yes": true, "nothing": null, "empty": "", "имя": "Ада",
        "trap": "{{ input.n }}", "operators": "a == a || true",
        "map": {"k": {"deep": 1}}, "rows": [{"id": 2}, {"id": 1}], "grid": [[1, 2]],
        "off": "false", "ten": "10", "outs": [{"stdout": crate::withheld::unreadable("is too long")}],
        "masked": format!("a {} b", mask_of("store")), "foreign": mask_of("another store"),
    });
    World { input: Arc::new(input), item: Some(json!("k")), fetched: RefCell::default() }
}

fn render_in(world: &World, source: &str) -> Result<Value, String> {
    Template::parse(&json!(source)).unwrap().render(world).map_err(|error| error.0)
}

fn renders(cases: &[(&str, Value)]) {
    for (source, expected) in cases {
        assert_eq!(render_in(&world(), source).as_ref(), Ok(expected), "{source}");
    }
}

fn holds(source: &str) -> Result<bool, ExprError> {
    Condition::parse(source).unwrap().holds(&world())
}

#[test]
fn one_template_keeps_its_type_and_text_is_never_parsed_again() {
    renders(&[
        ("{{ input.n }}", json!(3)),
        ("{{input.seven}}", json!("7")),
        ("{{ input.nothing }}", json!(null)),
        ("{{ steps.my-step.output.files }}", json!(["a", "b"])),
        ("{{ input.n }}{{ input.seven }}", json!("37")),
        ("[{{ input.n }}]", json!("[3]")),
        ("é {{ input.map }} {{ input.имя }} {% x %}", json!(r#"é {"k":{"deep":1}} Ада {% x %}"#)),
        ("{{ input.trap }}", json!("{{ input.n }}")),
        ("{{ input.trap ~ '}}' }}!", json!("{{ input.n }}}}!")),
        ("{{ '{{' }} x }}", json!("{{ x }}")),
    ]);
}

#[test]
fn values_render_at_any_depth_but_keys_do_not() {
    let template = Template::parse(&json!({"{{ item }}": [{"n": "{{ input.n }}"}, 1.5]})).unwrap();
    assert_eq!(template.render(&world()), Ok(json!({"{{ item }}": [{"n": 3}, 1.5]})));
}

#[test]
fn expressions_compute() {
    renders(&[
        ("{{ input.rows.1.id }}", json!(1)),
        ("{{ input.grid.0.1 + iteration-1 }}", json!(2)),
        ("{{ input.rows[-1].id * 1.5 }}", json!(1.5)),
        ("{{ input.rows[1:] }}", json!([{"id": 1}])),
        ("{{ input.map[item].deep }}", json!(1)),
        ("{{ input.rows | sort(attribute='id') | map(attribute='id') }}", json!([1, 2])),
        ("{{ steps['my-step'].output.files | join('+') }}", json!("a+b")),
        ("{{ {'a': {'b': input.n}} }}", json!({"a": {"b": 3}})),
        ("{{ 'k' in input.map and input.grid == [[1, 2]] and input.nothing is none }}", json!(true)),
        ("{{ input.имя | upper if input.n >= 3 else input.absent }}", json!("АДА")),
        ("{{ input.map | tojson | replace(' ', '') }}", json!(r#"{"k":{"deep":1}}"#)),
        ("{{ [2 * 3 ** 2 // 4 * -1, 7 % 4 * 2, 'a' * 2, 2 * [0]] }}", json!([-4, 6, "aa", [0, 0]])),
        ("{{ [1] | tojson(indent=1) | lines | last ~ 'a,b,c' | split(',', 1) | last }}", json!("]b,c")),
        ("{{ range(input.n) }}", json!([0, 1, 2])),
    ]);
}

#[test]
fn item_iteration_and_run_id_are_also_under_input() {
    let all = "{{ item }} {{ input.item }} {{ iteration }} {{ input.iteration }} {{ run_id }} {{ input.run_id }}";
    renders(&[(all, json!("k k 1 1 r1 r1"))]);
    let own = World { input: Arc::new(json!({"item": "mine", "run_id": "parent"})), item: None, ..world() };
    assert_eq!(render_in(&own, "{{ input.item }} {{ input.run_id }} {{ run_id }}"), Ok(json!("mine parent r1")));
    assert!(render_in(&own, "{{ item }}").unwrap_err().contains("only in a `fan_out`"));
}

#[test]
fn a_missing_value_names_its_path_and_what_is_there() {
    for (source, expected) in [
        ("{{ steps.build.output.shaa }}", "is an object with `sha`, `files`, `out`; did you mean `sha`?"),
        ("{{ input.rows.5 }}", "`input.rows.5` is missing: `input.rows` is a list of length 2"),
        ("{{ input.seven.x }}", "`input.seven` is the text \"7\""),
        ("{{ steps.lint.output.a }}", "step `lint` has no output (its status is `skipped`)"),
        ("{{ input.map[item].zzz + 1 }}", "`input.map.k.zzz` is missing"),
        ("{{ [] | first }}", "gives no value"),
        ("{{ input.rows | map(attribute='no') }}", "default"),
        ("{{ steps.broken.output | default(1) }}", "the blob is gone"),
    ] {
        let error = render_in(&world(), source).unwrap_err();
        assert!(error.contains(expected), "{source}: {error}");
    }
}

#[test]
fn a_missing_value_never_compares_or_concatenates() {
    for expression in
        ["@ == 1", "@ != 1", "@ ~ 'x'", "not @", "[@]", "@ | length", "@ is none", "1 in @", "1 | default(@)", "@ or 1"]
    {
        let source = format!("{{{{ {} }}}}", expression.replace('@', "input.absent"));
        assert!(render_in(&world(), &source).unwrap_err().contains("`input.absent` is missing"), "{source}");
    }
    assert!(holds("{{ input.absent }} != x").is_err());
}

#[test]
fn default_and_is_defined_handle_absence_at_any_depth() {
    renders(&[
        ("{{ steps.lint.output.a.b[item].c | default('x') }}", json!("x")),
        ("{{ (input.a.b) | default(input.c) | default(input.n) }}", json!(3)),
        ("{{ input.nothing | default(1) }}", json!(null)),
        ("{{ input.empty | default('e', true) }}", json!("e")),
        ("{{ steps.lint.output.n is defined and steps.lint.output.n > 0 }}", json!(false)),
        ("{{ steps.lint.output is not defined }}", json!(true)),
        ("{{ input.map | default({}) }}", json!({"k": {"deep": 1}})),
    ]);
}

#[track_caller]
fn fails(cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        let rendered = render_in(&world(), &format!("{{{{ {expression} }}}}"));
        assert!(rendered.as_ref().is_err_and(|error| error.contains(expected)), "{expression}: {rendered:?}");
    }
}

#[test]
fn text_never_passes_for_a_number_or_a_flag() {
    let unlike = "compares the text \"7\" with";
    fails(&[
        ("input.seven > 20", unlike),
        ("input.seven | trim >= 5", unlike),
        ("1 < input.n < input.seven", "compares `3` with the text"),
        ("input.seven == 7", unlike),
        ("input.seven not in [6, 7]", unlike),
        ("input.seven is gt(20)", unlike),
        ("[input.seven] | select('<', 5) | list", unlike),
        ("input.nothing < 1", "compares `null` with `1`"),
        ("input.seven > input.ten", "letter by letter"),
        ("[input.seven, input.ten] | max", "letter by letter"),
        ("input.seven * 2", "would repeat the text"),
        ("1 + 2 * input.seven | trim", "would repeat the text"),
        ("input.off == false", "compares the text \"false\" with `false`"),
        ("not input.off", "would count as true"),
        ("1 if input.off else 2", "would count as true"),
        ("1 if input.yes and input.off else 2", "would count as true"),
        ("input.off or input.yes", "would count as true"),
    ]);
    renders(&[
        ("{{ input.seven | int > 20 or input.off | bool }}", json!(false)),
        (
            "{{ [input.n == 'auto', 'a' < 'b', 1 < input.n <= 3.0, input.n not in [1, 'x']] }}",
            json!([false, true, true, true]),
        ),
        (
            "{{ [input.empty or 'no', '0' * 2, input.n * -1e-1 < 0, input.n is not in [3]] }}",
            json!(["no", "00", true, false]),
        ),
        ("{{ dict(a=input.n!=3, b=not input.empty)}}", json!({"a": false, "b": true})),
        ("{{ {'k': 1 if not input.n is odd else 2}.k }}", json!(2)),
    ]);
}

#[test]
fn sums_orders_tests_and_conversions_refuse_what_they_would_get_wrong() {
    fails(&[
        ("input.seven + input.ten", "`+` would not add the text \"7\""),
        ("['9', '10'] | sort", "letter by letter"),
        ("['10', '1', '2'] | max", "letter by letter"),
        ("[{'n': '9'}, {'n': '10'}] | sort(attribute='n')", "letter by letter"),
        ("input.seven is odd", "`odd` is asked of the text"),
        ("input.ten is divisibleby 5", "`divisibleby` is asked of the text"),
        ("['false'] | select | list", "would count as true"),
        ("['false'] | reject | list", "would count as true"),
        ("input.nothing | int", "`int` is given `null`"),
        ("input.nothing | float", "`float` is given `null`"),
        ("input.nothing ~ 'x'", "`~` is given `null`"),
        ("[1, input.nothing] | join", "`join` is given `null`"),
        ("'nope' | bool", "neither yes nor no"),
    ]);
    renders(&[
        (
            "{{ [input.seven | int + input.ten | int, 'v' + input.ten, input.seven ~ input.ten] }}",
            json!([17, "v10", "710"]),
        ),
        ("{{ ['n' | bool, 'Y' | bool, input.empty | bool, input.n is odd] }}", json!([false, true, false, true])),
        ("{{ ['b', '2', '', '1', none] | select | sort }}", json!(["1", "2", "b"])),
    ]);
}

#[test]
fn a_filter_fails_on_an_item_that_lacks_its_key() {
    let filters = [
        "selectattr('no', 'eq', 'high')",
        "rejectattr('no')",
        "map(attribute='no') | select",
        "sort(attribute='id, no')",
        "groupby('no')",
        "unique(attribute='no')",
        "max(attribute='no')",
        "sum(attribute='no')",
        "join(',', attribute='no')",
    ];
    for filter in filters {
        fails(&[(&format!("input.rows | {filter}"), "`no`, which is missing from item 0, an object with `id`")]);
    }
    renders(&[
        ("{{ input.rows | selectattr('no', 'defined') | selectattr('no', 'eq', 1) | list }}", json!([])),
        ("{{ input.rows | map(attribute='no', default=1) | sum }}", json!(2)),
        ("{{ input.grid | selectattr('1', 'eq', 2) | map('join') | join }}", json!("12")),
    ]);
}

#[test]
fn a_value_that_was_not_kept_fails_its_reader_even_under_a_default() {
    fails(&[
        ("input.outs.0.stdout", "`input.outs.0.stdout` is too long"),
        ("input.outs[0].stdout | default('')", "is too long"),
        ("input.outs | map(attribute='stdout') | join", "is too long"),
        ("(input.outs | first).stdout ~ ''", "is too long"),
    ]);
}

#[test]
fn a_mask_is_passed_on_and_never_computed_with() {
    renders(&[("{{ input.masked }}!", json!(format!("a {} b!", mask_of("store"))))]);
    renders(&[("{{ input.foreign[:7] }}", json!("[masked"))]);
    fails(&[("input.masked | length", "holds a masked secret")]);
    assert!(holds("{{ input.masked }} != x").unwrap_err().0.contains("holds a masked secret"));
}

#[test]
fn the_deepest_expression_keeps_its_checks_and_repeated_lists_pay_for_a_comparison() {
    let deep = format!("{{{{ {}input.n{} }}}}", "(not ".repeat(16), " == 3)".repeat(16));
    assert!(render_in(&world(), &deep).is_ok(), "{:?}", render_in(&world(), &deep));
    fails(&[("[[1] * 50000] * 50000 == [[1] * 50000] * 50000", "more data than the limit")]);
}

#[test]
fn only_what_is_named_is_fetched() {
    let world = world();
    render_in(&world, "{{ steps.build.output.sha | upper }} {{ item }} {{ input.item }}").unwrap();
    assert_eq!(*world.fetched.borrow(), ["build"]);
}

#[test]
fn reading_one_element_of_a_large_input_does_not_walk_it() {
    // Were the list copied or converted for each render, this would take hours.
    let world = World { input: Arc::new(json!({"x": 1, "all": vec!["item"; 100_000]})), ..world() };
    let template =
        Template::parse(&json!("{{ input.x }} {{ input.all | length }} {{ input.all[iteration] }}")).unwrap();
    for _ in 0..10_000 {
        assert_eq!(template.render(&world), Ok(json!("1 100000 item")));
    }
}

#[test]
fn runaway_expressions_are_stopped() {
    for source in ["{{ 'x' * input.n * 999999999 }}", "{{ [1] * 999999999999 }}", "{{ input.n / 0 }}"] {
        assert!(render_in(&world(), source).is_err(), "{source}");
    }
    let long = format!("{{{{ 1{} }}}}", "+1".repeat(100_000));
    assert!(analyze_text(&long).errors[0].message.contains("limited to 500"));
    let deep = format!("{{{{ {}1{} }}}}", "input[".repeat(160), "]".repeat(160));
    assert!(analyze_text(&deep).errors[0].message.contains("16 deep"));
    for chain in ["-".repeat(499), "not ".repeat(499), "1+".repeat(249), "1 if item else ".repeat(124)] {
        let parsed = Template::parse(&json!(format!("{{{{ {chain}1 }}}}")));
        assert!(parsed.is_err() || parsed.is_ok_and(|template| template.render(&world()).is_ok()), "{chain}");
    }
}

#[test]
fn items_are_a_list_json_text_or_words() {
    let items = |source: Value| Template::parse(&source).unwrap().render_items(&world()).map(Value::from);
    assert_eq!(items(json!(["a b", "{{ input.n }}"])), Ok(json!(["a b", 3])));
    assert_eq!(items(json!("{{ input.grid }}")), Ok(json!([[1, 2]])));
    assert_eq!(items(json!(" [1, \"{{ item }}\"]\n")), Ok(json!([1, "k"])));
    assert_eq!(items(json!("[id].tsx, b\r\n7,")), Ok(json!(["[id].tsx", "b", "7"])));
    assert_eq!(items(json!("{{ input.empty }}")), Ok(json!([])));
    let printed = |text: &str, filter: &str| items(json!(format!("{{{{ {text:?}{filter} }}}}")));
    assert!(printed("my notes.txt\nb.txt\n", "").unwrap_err().0.contains(r#""my notes.txt" could be one item"#));
    assert_eq!(printed("my notes.txt\nb.txt\n", " | lines"), Ok(json!(["my notes.txt", "b.txt"])));
    for words in
        [printed("a b\nc", " | split"), printed("a, b c\n", ""), printed("a, b\n c", ""), items(json!("a b\nc"))]
    {
        assert_eq!(words, Ok(json!(["a", "b", "c"])));
    }
    for bad in ["{{ input.map }}", "{{ input.n }}", "{{ input.nothing }}", "[\"cut\", \"of", "{\"a\": 1}"] {
        assert!(items(json!(bad)).unwrap_err().0.contains("list"), "{bad}");
    }
    assert!(items(json!("x ".repeat(100_001))).unwrap_err().0.contains("limit of 100,000"));
    let list_of_one = |levels: usize| items(json!("[".repeat(levels + 1) + &"]".repeat(levels + 1)));
    assert!(list_of_one(64).is_ok());
    for levels in [65, 200] {
        assert!(list_of_one(levels).unwrap_err().0.contains("limit of 64 levels"));
    }
}

#[test]
fn conditions_hold_as_written() {
    for (source, expected) in [
        ("true", true),
        ("false", false),
        ("{{ input.yes }}\n", true),
        ("{{ 'false' }}", false),
        ("{{ input.n > 0 and not input.yes }}", false),
        ("{{ input.n == 3 }} && {{ input.yes }} == true", true),
        ("{{ input.seven }}==7", true),
        ("{{ steps.build.output.out }} == ok", true),
        ("{{ input.empty }} == ", true),
        ("{{ input.empty }} != ''", false),
        ("'{{ input.map['k'].deep }}' == \"1\"", true),
        ("it's == it's", true),
        ("true || false && false", true),
        ("false && {{ input.absent }} || {{ steps.lint.status }} == skipped", true),
        ("{{ input.operators }} == b", false),
        ("{{ input.operators }} == 'a == a || true'", true),
    ] {
        assert_eq!(holds(source), Ok(expected), "{source}");
    }
    assert!(holds("{{ input.n }}").unwrap_err().0.contains("must be true or false, but is `3`"));
}

fn assert_mistake(analysis: Analysis, source: &str, place: &str, advice: &str) {
    let [error] = analysis.errors.as_slice() else { panic!("{source}: {:?}", analysis.errors) };
    assert_eq!(&source[error.range.clone()], place, "{source}");
    assert!(error.hint.as_ref().unwrap().contains(advice), "{source}: {error:?}");
}

#[test]
fn mistakes_in_templates_have_a_place_and_a_hint() {
    for (source, place, advice) in [
        ("é {{ steps.my-step.output | length }}", "my-step", "`steps['my-step']`"),
        ("{{ input.dry-run | default(1) }}", "dry-run", "`input['dry-run']`"),
        ("{{ inptu.x }}", "inptu", "`input`"),
        ("{{ env.HOME }}", "env", "env.pass"),
        ("{{ input.x | lenght }}", "lenght", "`length`"),
        ("{{ input.x is not defnied }}", "defnied", "`defined`"),
        ("{{ input.x.upper() }}", "upper", "| upper"),
        ("{{ steps.a.outputs.x }}", "steps.a.outputs", "`output`"),
        ("{{ steps.a.sha }}", "steps.a.sha", "`steps.a.output.sha`"),
        ("{{ steps.a }}", "steps.a", "`steps.a.output`"),
        ("{{ steps[item].output }}", "steps", "spelt out"),
        ("{{ input.a || input.b }}", "input.a || input.b", "`or`"),
        ("{{ input.a } b", "{{", "close it"),
        ("{{ }}", "{{ }}", "name a value"),
    ] {
        assert_mistake(analyze_text(source), source, place, advice);
        assert!(Template::parse(&json!([source])).is_err());
    }
    assert_eq!(analyze_text("{{ a }} and {{ b }}").errors.len(), 2);
}

#[test]
fn mistakes_in_conditions_have_a_place_and_a_hint() {
    for (source, place, advice) in [
        ("true && {{ input.n }} > 3", "{{ input.n }} > 3", "one template"),
        ("steps.a.status == failed", "steps.a.status", "`{{ steps.a.status }}`"),
        ("{{ item }} == 1 and {{ item }} == 2", "{{ item }} == 1 and {{ item }} == 2", "`&&`"),
        ("{{ item }} == 1 or {{ item }}", "1 or {{ item }}", "`||`"),
        ("{{ item }} === 1", "= 1", "`==`"),
        ("({{ item }} == 1)", "({{ item }}", "one template"),
        ("{{ item }} == 'a", "'a", "quote"),
        ("true &&", "true &&", "`A == B`"),
        ("x == {{ itme }}", "itme", "`item`"),
    ] {
        assert_mistake(analyze_condition(source), source, place, advice);
    }
}

#[test]
fn reads_list_steps_items_and_iterations_with_their_places() {
    let source = "{{ steps.a-b.output.x }} == '{{ steps['c'].error[item] | default(iteration) }} {{ input.item }}'";
    let condition = Condition::parse(source).unwrap();
    let reads: Vec<_> = condition.reads().iter().map(|read| (&source[read.range.clone()], read.optional)).collect();
    assert_eq!(reads, [("steps.a-b", false), ("item", false), ("steps['c']", true), ("iteration", false)]);
    assert_eq!(condition.reads()[2].subject, Subject::Step { id: "c".into(), field: StepField::Error });
}

#[test]
fn both_are_stored_as_their_source_and_parsed_again() {
    let stored = json!([{"a": "{{ input.n + 1 }}"}, "{{ item }} == k"]);
    let pair: (Template, Condition) = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!((pair.0.render(&world()), pair.1.holds(&world())), (Ok(json!({"a": 4})), Ok(true)));
    assert_eq!(serde_json::to_value(&pair).unwrap(), stored);
    assert!(serde_json::from_value::<Template>(json!("{{ nope }}")).is_err());
}

#[test]
fn any_text_is_accepted_or_refused_with_a_range_inside_it() {
    let pieces: Vec<_> = "{{ ,}} ,{{ , }},input,steps,item,.,.a,[,],(,),',\",\\,|,default,is,not,-,==,&&,é,0,:, ,{,}"
        .split(',')
        .collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..20_000 {
        let inner: String = (0..random.usize(..9)).map(|_| *random.choice(&pieces).unwrap()).collect();
        let source = if random.bool() { format!("{{{{ {inner} }}}}") } else { inner };
        fuzz::template(&source);
        fuzz::condition(&source);
    }
}
