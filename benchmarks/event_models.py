"""`auto` on real event logs: fit on the first 70% of the time, and score the rest unlabelled."""

from datetime import timedelta

import polars as pl
from harness import forward_split, parser, run_peer, show, timed
from sklearn.metrics import roc_auc_score

from oddsmith import Classifier

LOGS = {
    "talkingdata_sample": ("click_time", ["ip", "app", "device", "os", "channel"], 0.979),
    "nyc_flights": ("time", ["carrier", "flight", "tailnum", "origin", "dest"], 0.705),
    "appointment_no_shows": ("AppointmentDay", ["PatientId", "Neighbourhood"], 0.735),
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--budget", type=float, default=30)
    arguments.add_argument("--recipe", default="auto")
    arguments.add_argument("--members", action="store_true", help="print each fit's members")
    options = arguments.parse_args()

    rows = []
    for name in options.only or LOGS:
        time, entities, target = LOGS[name]
        train, test = forward_split(pl.read_parquet(options.data / f"{name}.parquet"), time)
        model = Classifier(
            options.recipe,
            time_budget=options.budget,
            time=time,
            entities=entities,
            label_delay="1d",
            labels_as_of=test[time].min() + timedelta(days=2),
        )
        _, seconds = timed(model.fit, train.drop("target"), train["target"])
        scores = {"oddsmith": model.predict_proba(test.drop("target"))[:, 1]}
        if options.keep:
            model.save(options.keep / f"{name}.oddsmith")
        for peer in options.peers:
            roles = ["--time", time, "--entities", *entities]
            scores[peer] = run_peer(peer, name, train, test, options, roles)["probabilities"]
        summary = model.summary_
        row = {"log": name, "seconds": seconds, "reported": summary["validation"]["auc"]}
        row |= {who: roc_auc_score(test["target"], p) for who, p in scores.items()}
        rows.append(row | {"target": target})
        if options.members:
            print(name, *summary["history"], *summary["notes"])
            show(summary["members"])
    show(rows)


if __name__ == "__main__":
    main()
