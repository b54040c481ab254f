"""How --help groups the commands and their options, and the examples that end it."""

COMMANDS = {
    "Look at data": "check explore",
    "Fit and compare models": "fit invariance compare",
    "Use a fit": "score link equate select",
    "Exchange item parameters": "export import",
    "Try it out": "demo simulate study",
}

# An option that is not listed joins the group of the one declared before it.
_READING = {
    "Name the columns": "person wave item response rater group items ignore waves persons-table",
    "Score the answers": "key missing categories reverse omitted not-reached",
    "Read an unusual file": "wave-pattern transpose header skip-rows fixed-width separator "
    "encoding sheet metric one-population",
}
_SAMPLING = (
    "weight cluster nested strata jackknife-zone jackknife-half replicate-weights "
    "replicate-method replicate-multiplier"
)
_RUNNING = "max-iterations threads progress seed scheduler help"
_FITTING = {
    "Choose the output": "out all across report scores scale cuts meaningful se",
    **_READING,
    "Model the items": "model item-table item-regress testlet factors rotation prior",
    "Follow change over waves": "structure wave-times time repeats drift free",
    "Model the population": "regress common condition equal-baselines latent reference-group "
    "unit-variance",
    "Allow for a sampling design": _SAMPLING,
    "Choose the estimator": "method pairs accelerate chains draws warmup",
    "Control the run": _RUNNING,
}
OPTIONS = {
    **dict.fromkeys(("fit", "check", "explore", "invariance"), _FITTING),
    "score": {
        "Choose the scores": "out method plausible wide scale cuts meaningful",
        "Say whose they are": "as-group as-wave population nested",
        **_READING,
        "Control the run": _RUNNING,
    },
    "select": {
        "Say what the form is for": "length cuts dimension group wave population",
        "Limit its content": "limits item-table include exclude",
        "Control the run": "out seed help",
    },
    "simulate": {
        "Choose the output": "out truth seed help",
        "State the items": "items model categories scales",
        "State the persons": "persons groups clusters intraclass",
        "State the waves": "waves anchors growth correlation repeat-sd dropout",
    },
}

# What each does, and its arguments.
EXAMPLES = {
    "": {
        "See it work on simulated data": "demo",
        "Fit your answers, and write the tables and a report": "fit answers.csv --out results",
    },
    "fit": {
        "Fit a test, and write the tables and a report": "fit answers.csv --out results",
        "Ratings, reported on a scale with mean 50": "fit ratings.csv --model graded --scale 50,10",
        "Growth in two groups, with a covariate": "fit panel.csv --group arm --regress female",
    },
    "check": {
        "See what is in a file, and what would go wrong": "check answers.csv",
        "The same for a panel with groups": "check panel.csv --group arm --ignore female",
    },
    "explore": {"Try one to three factors": "explore ratings.csv --model graded --factors 1-3"},
    "invariance": {
        "Compare the groups": "invariance panel.csv --group arm --ignore female --across groups"
    },
    "compare": {"Compare two saved fits of the same answers": "compare rasch results"},
    "score": {
        "Score new answers with a saved fit": "score results new.csv --out scores.csv",
        "Draw five plausible values for each person": "score results new.csv --plausible 5",
    },
    "link": {"Put this year's fit on last year's scale": "link last this --out trend"},
    "equate": {
        "Turn raw scores on one form into another's": "equate results --form 'A*' --onto 'B*'"
    },
    "select": {
        "Choose the ten most useful items": "select results --length 10 --out short.csv",
        "Be precise at a pass mark": "select results --length 10 --cuts 0.5",
    },
    "export": {"Write the items for R's mirt": "export results --to mirt --out mirt.csv"},
    "import": {"Make an item table of mirt's": "import mirt.csv --from mirt --out anchors.csv"},
    "demo": {"Simulate and fit a panel, with its report": "demo --out demo"},
    "simulate": {
        "A panel with two groups": "simulate --waves 3 --groups 2 --out simulated.csv",
        "New persons for a saved fit": "simulate results --persons 500 --out drawn.csv",
    },
    "study": {"A short run of one study": "study cadem --replicas 5"},
    "study cadem": {"A short run": "study cadem --replicas 5 --out study"},
    "study pairwise": {"A short run": "study pairwise --waves 3 --replicas 5 --out study"},
}
