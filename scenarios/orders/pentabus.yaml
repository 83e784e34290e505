toolbox:
  modules: [shop]
