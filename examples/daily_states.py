"""A trial with a state for every day, from its design to the days that treatment saves. The patients are simulated.

Run it in the folder for the figure.
"""

import math

import numpy as np
import pandas as pd

import jaxord as jo

STATES = ["home", "ward", "ventilated", "dead"]
DAYS = 21

# The design rests on the last day's state alone. The daily states will tell more.
expected = [0.6, 0.2, 0.08, 0.12]
patients = math.ceil(jo.sample_size(expected, odds_ratio=0.5, power=0.8))
print(f"{patients} patients give a power of {jo.power(expected, 0.5, patients).estimate:.2f}.")

generator, visits = np.random.default_rng(0), []
for patient in range(patients):
    treated, state = patient % 2, generator.choice([1, 2], p=[0.7, 0.3])
    for day in range(DAYS + 1):
        visits.append((patient, ["control", "drug"][treated], day, STATES[state]))
        if STATES[state] == "dead":
            break
        state = np.searchsorted([3.2, 9, 14.5], 6 * state - 0.03 * day - 0.45 * treated + generator.logistic())
long = pd.DataFrame(visits, columns=["patient", "arm", "day", "state"])

steps = jo.transitions(long, state="state", id="patient", time="day", absorbing=["dead"])
fit = jo.Model("state ~ C(previous) + day * arm", steps, levels=STATES).fit()

start = steps[steps.day == 1]
course = {"time": "day", "times": range(1, DAYS + 1), "absorbing": ["dead"], "compare": "arm"}
at_home = fit.occupancy(start, **course, states=["home"])
print(at_home)
jo.plots.occupancy(fit.occupancy(start, **course)).figure.savefig("daily_states.png", dpi=300)
