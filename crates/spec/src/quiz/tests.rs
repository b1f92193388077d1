//! Defining, showing and grading a quiz.

use serde_json::json;

use super::*;

fn question(id: &str, options: &[&str], answer: Option<Value>) -> Question {
    let options = options.iter().map(|option| option.to_string()).collect();
    Question { id: id.into(), prompt: "?".into(), required: false, options, multiple: false, answer }
}

fn quiz() -> Quiz {
    let questions = vec![
        Question { required: true, ..question("sum", &["3", "4"], Some(json!(4))) },
        Question { multiple: true, ..question("set", &["a", "A", "b"], Some(json!(["b", "a"]))) },
        question("word", &[], Some(json!(["Grün", "green"]))),
        question("note", &[], None),
    ];
    Quiz { title: None, questions, pass_score: Some(2.0 / 3.0) }
}

#[test]
fn answers_are_scored_against_the_pass_score() {
    for (answers, right, passed) in [
        (json!({"sum": "4", "set": ["a", "b", "a"], "word": " GRÜN "}), 3.0, true),
        (json!({"sum": 4, "set": ["A", "b"], "word": "green"}), 2.0, true),
        (json!({"sum": 4, "set": "a", "note": "hm"}), 1.0, false),
    ] {
        let grade = quiz().grade(&answers).unwrap();
        assert_eq!((grade.score, grade.passed), (Some(right / 3.0), passed), "{answers}");
    }
}

#[test]
fn answers_are_recorded_as_the_options_spell_them() {
    let grade = quiz().grade(&json!({"sum": [3], "set": "B", "word": "", "note": true})).unwrap();
    assert_eq!(Value::from(grade.answers), json!({"sum": "3", "set": ["b"], "note": "true"}));
}

#[test]
fn an_accent_counts_the_same_as_a_character_of_its_own() {
    let questions =
        vec![question("place", &["CAFÉ", "Café"], Some(json!("Café"))), question("word", &[], Some(json!("Grün")))];
    let grade = Quiz { questions, ..quiz() }.grade(&json!({"place": "Cafe\u{301}", "word": "GRU\u{308}N"})).unwrap();
    assert_eq!((grade.score, &grade.answers["place"]), (Some(1.0), &json!("Café")));
}

#[test]
fn without_a_pass_score_valid_answers_pass() {
    assert!(Quiz { pass_score: None, ..quiz() }.grade(&json!({"sum": 3})).unwrap().passed);
    let survey = Quiz { title: None, questions: vec![question("note", &[], None)], pass_score: None };
    assert_eq!(survey.grade(&json!({})), Ok(Grade { answers: Object::new(), score: None, passed: true }));
}

#[test]
fn invalid_answers_are_all_reported_and_not_scored() {
    let errors = quiz().grade(&json!({"sun": 4, "set": ["c"], "word": ["x", "y"], "note": {}})).unwrap_err();
    let expected = [
        "there is no question `sun`: did you mean `sum`?",
        "`sum` needs an answer",
        "`c` is not an option of `set`: `a`, `A`, `b`",
        "`word` takes one answer",
        "the answer to `note` must be text",
    ];
    assert_eq!(errors.0, expected);
    assert!(quiz().grade(&json!([])).unwrap_err().to_string().contains("JSON object"));
}

#[test]
fn the_public_form_holds_no_correct_answer() {
    let shown = serde_json::to_string(&quiz().public()).unwrap();
    assert!(shown.contains("\"word\"") && !shown.contains("answer") && !shown.contains("green"), "{shown}");
}

#[test]
fn a_quiz_that_cannot_be_answered_or_scored_has_faults() {
    assert_eq!(quiz().faults(), []);
    let questions = vec![
        question("a", &["x", "x "], Some(json!("y"))),
        Question { multiple: true, prompt: " ".into(), ..question("a", &[], Some(json!([]))) },
    ];
    let faults = Quiz { title: None, questions, pass_score: Some(80.0) }.faults();
    let places: Vec<_> = faults.iter().map(|fault| format!("{:?} {}", fault.question, fault.key)).collect();
    let expected = "Some(0) options, Some(0) answer, Some(1) id, Some(1) prompt, Some(1) multiple, Some(1) answer";
    assert_eq!(places.join(", "), format!("{expected}, None pass_score"));
    assert!(quiz().public().faults()[0].message.contains("needs a question with an `answer`"));
}
