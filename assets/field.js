// The browser's own form controls, for components.widgets.native.
{
  const h = React.createElement;
  const FILTER_FROM = 14;
  const MOST_LISTED = 200;

  function Checklist({ attributes: { name, most, least }, options }) {
    const [filter, setFilter] = React.useState("");
    const matches = ([, label]) => label.toLowerCase().includes(filter.toLowerCase());
    const listed = new Set(options.filter(matches).slice(0, MOST_LISTED));
    // A ticked box stays in the form even while the filter hides it.
    const list = React.useRef();
    const ticked = new Set(
      [...(list.current?.querySelectorAll(":checked") ?? [])].map((b) => b.value),
    );
    const kept = options.filter((o) => listed.has(o) || o[2] || ticked.has(o[0]));
    const search = { type: "search", placeholder: "Filter", "aria-label": "Filter" };
    return h(
      "div",
      {
        className: "checklist",
        ref: list,
        "data-most": most,
        "data-least": least,
        "data-total": options.length,
      },
      options.length >= FILTER_FROM &&
        h("input", { ...search, onChange: (e) => setFilter(e.target.value) }),
      kept.map((option) => {
        const [value, label, defaultChecked] = option;
        const box = h("input", { type: "checkbox", name, value, defaultChecked });
        return h(
          "label",
          { key: value, className: "choice", hidden: !listed.has(option) },
          box,
          h("span", null, label),
        );
      }),
    );
  }

  wattline.Field = ({ tag, attributes, options }) => {
    // A control keeps what was typed into it, until the server sends it with another value.
    // A search box is never replaced, since its results arrive while the user is typing.
    const key = attributes.type === "search" ? attributes.name : JSON.stringify([attributes, options]);
    React.useEffect(() => wattline.countChoices(), [key]);
    // A control that is replaced hands the keyboard's focus on.
    const ref = React.useRef();
    const hadFocus = ref.current === document.activeElement;
    React.useLayoutEffect(() => void (hadFocus && ref.current.focus()), [key]);
    if (tag === "checklist") return h(Checklist, { key, attributes, options });
    const children = options?.map(([value, label]) => h("option", { key: value, value }, label));
    return h(tag, { key, ref, ...attributes }, children);
  };
}
