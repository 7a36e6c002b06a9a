# A program under the default searcher, with one value as an argument and a conditional one in JSON.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata: {name: cooling}
spec:
  objectives: [{metric: error, direction: minimize}]
  parameters:
    rate: {logUniform: [1e-3, 1e0]}
    method:
      choice:
        - {kind: explicit}
        - {kind: blended, share: {uniform: [0, 1]}}
  budget: {trials: 12, parallel: 2}
  trial:
    command:
      - python3
      - -c
      - |
        import json, math, os, sys

        rate, heat = float(sys.argv[1]), 1.0
        share = json.loads(os.environ["NASOP_PARAMS"])["method"].get("share", 0)
        for second in 1, 2, 3:
            heat *= (1 - (1 - share) * rate) / (1 + share * rate)
            print(f"second={second} error={abs(heat - math.exp(-second / 10))}")
      - ${params.rate}
